"""Findings of HED validation."""

from layers_map.findings import Code

HED_ERROR = Code(
    "hed-error",
    "error",
    "A HED annotation is not valid",
    "Mend it in events.json or in the HED column. The HED specification explains each code.",
)
HED_WARNING = Code(
    "hed-warning",
    "warning",
    "A HED annotation is doubtful",
    "Check it in events.json or in the HED column. The HED specification explains each code.",
)
HED_NO_SCHEMA = Code(
    "hed-no-schema",
    "warning",
    "HED annotations are not validated, for want of their schema",
    "State HEDVersion in dataset_description.json or give --hed-version. "
    "A newer hedtools comes with newer schemas.",
)
