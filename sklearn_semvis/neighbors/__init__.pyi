from ._graph import neighbor_graph as neighbor_graph
from ._rows import MatrixRows as MatrixRows
from ._rows import Rows as Rows
from ._search import kneighbors as kneighbors
from ._search import prepare as prepare
from ._ward import ward_clusters as ward_clusters
