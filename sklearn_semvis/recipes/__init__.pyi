from ._methods import METHODS as METHODS
from ._methods import MethodUnavailableError as MethodUnavailableError
from ._methods import make_method as make_method
from ._semantic import make_semantic_distance as make_semantic_distance
