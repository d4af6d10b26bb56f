from ._audit import Audit as Audit
from ._audit import audit as audit
from ._compare import Comparison as Comparison
from ._compare import compare as compare
from ._few_shot import FewShotClassifier as FewShotClassifier
from ._index import Changes as Changes
from ._index import ImageIndex as ImageIndex
from ._index import OutgrownModelWarning as OutgrownModelWarning
