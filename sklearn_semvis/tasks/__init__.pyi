from ._audit import Audit as Audit
from ._audit import audit as audit
from ._compare import Comparison as Comparison
from ._compare import compare as compare
from ._duplicates import find_duplicates as find_duplicates
from ._few_shot import FewShotClassifier as FewShotClassifier
