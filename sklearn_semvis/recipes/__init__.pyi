from ._methods import METHODS as METHODS
from ._methods import MethodUnavailableError as MethodUnavailableError
from ._methods import make_method as make_method
