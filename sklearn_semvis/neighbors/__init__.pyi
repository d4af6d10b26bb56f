from ._kneighbors import kneighbors as kneighbors
from ._kneighbors import prepare as prepare
from ._others import neighbor_graph as neighbor_graph
from ._rows import MatrixRows as MatrixRows
from ._rows import Rows as Rows
from ._ward import ward_clusters as ward_clusters
