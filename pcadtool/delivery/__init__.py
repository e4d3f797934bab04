"""Store results in an archive, by C-STORE or STOW-RS, and remember what it has taken.

Importing this loads neither pydicom nor a network library, so that an idle watcher stays quick.
"""

from pcadtool.delivery.answers import NotSentError, UnreachableError
from pcadtool.delivery.archive import Archive, Delivery
from pcadtool.delivery.receipts import owed

__all__ = ["Archive", "Delivery", "NotSentError", "UnreachableError", "owed"]
