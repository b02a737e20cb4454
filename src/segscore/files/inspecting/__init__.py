"""Finding out what some files hold, and which options score them.

| step                                                   | where                               |
|--------------------------------------------------------|-------------------------------------|
| look for a label list nearby, or the names of a preset | `datasets`                          |
| find the options that pair the masks                   | `arranging/layouts`                 |
| read every file, and keep a few pixels of some         | `reading/`, `arranging/lining_up`   |
| tell the ids of objects from classes                   | `objects`                           |
| see whether each side has numbers of its own           | `renumbering`                       |
| guess what the values mean                             | `datasets`, `numberings`            |
| score the kept pixels by each guess, as `eval` would   | `trials`                            |
| keep the guesses under which the two sides agree       | `agreement`                         |

`inspection` takes these steps for `segscore inspect`. `text` prints what it found, and `color_table` a table
for unknown colours. `auto` is `--classes auto`, which needs only the census and `renumbering`. COCO's JSON
files need no step but `panoptic`.
"""
