"""Surface distances: how far the edge of each class in one input lies from its edge in the other.

| step                                                   | where       |
|--------------------------------------------------------|-------------|
| choose the axes, and order them as memory has them     | `geometry`  |
| list each class's runs                                 | `..runs`    |
| list the elements of a region's surface, from its runs | `elements`  |
| weigh those by their area                              | `areas`     |
| find each one's distance to the other surface          | `nearest`   |
| sum those up, for one region after another             | `distances` |
"""

from segscore.measures.surface.measure import Surface

__all__ = ["Surface"]
