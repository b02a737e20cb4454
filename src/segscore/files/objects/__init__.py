"""Files that tell objects apart. `choices` says how a run's files do so, and `decoder` reads the ids.

| files                                              | module           |
|----------------------------------------------------|------------------|
| masks of ids, under `instances`                    | `instance_masks` |
| COCO's panoptic JSON, and its PNGs                 | `coco`           |
| Cityscapes' instanceIds                            | `instance_ids`   |
| Cityscapes' file of results                        | `cityscapes`     |
"""
