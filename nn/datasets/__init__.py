"""Real data sets, as NumPy arrays.

Files are read from the folder in `AUTOGRAD_CORE_DATA` if that is set. Otherwise they are downloaded
once into the user's cache. Either way, each is checked when it is read.
"""

from ._archives import Drive, Portraits, driving_frames, olivetti_faces
from ._faces import EXPRESSIONS, EYES, PEOPLE, POSES, Faces, cmu_faces
from ._files import folder
from ._mnist import CLOTHES, Clothes, Digits, fashion_mnist, mnist
from ._road import Road
from ._semantic import SemanticFacts, semantic_facts

__all__ = [
    "CLOTHES",
    "EXPRESSIONS",
    "EYES",
    "PEOPLE",
    "POSES",
    "Clothes",
    "Digits",
    "Drive",
    "Faces",
    "Portraits",
    "Road",
    "SemanticFacts",
    "cmu_faces",
    "driving_frames",
    "fashion_mnist",
    "folder",
    "mnist",
    "olivetti_faces",
    "semantic_facts",
]
