"""Colours that read on white and on black, since an output cannot know the notebook's theme.

Active and stall are blue and amber, which the common kinds of colour blindness keep apart.
"""

ACTIVE = "#3d84d6"
STALL = "#eba53f"
BUSY = "#2fa39a"
MATRIX = "#a45fd0"
TIME = "#8794a6"
BEFORE = "#8794a680"
PICKED = "#3d84d62e"
BETTER = "#2a9d78"
WORSE = "#dd6048"
PEAK = "#88909c4d"
WHISKER = "#4d5560"
INK = "#767d87"  # over 4:1 in contrast with both
FAINT = "#88909c2e"
RULE = "#88909c59"

CHART_WIDTH_PX = 920
