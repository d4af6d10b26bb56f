from ._distance import PlainDistance as PlainDistance
from ._step import Step as Step
from ._step import own_step as own_step
from ._step import step as step
from ._transformers import is_built_in as is_built_in
from ._transformers import linear_classifier_steps as linear_classifier_steps
from ._transformers import transformer_steps as transformer_steps
