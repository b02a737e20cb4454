"""Runs that take one class at a time: masks that may overlap, and soft predictions.

Each *channel*, which is one class of one sample, goes through the pipeline as a pair of binary masks. So it
is read, aligned, checked and measured like any other pair, and memory does not grow with the classes.

| step                                                        | where            |
|-------------------------------------------------------------|------------------|
| decide what kind of table the run fills                     | `kinds`          |
| see how each side holds its classes                         | `plan`, `layout` |
| find the channels in a file that holds them all             | `stacks`         |
| read one channel, of such a file or of a label map          | `reading`        |
| count a soft prediction's pixels by their scores            | `binning`        |
| put the channels of each sample side by side                | `folding`        |
"""
