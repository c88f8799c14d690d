"""The words that every format uses for channels, sensors and units, and their Layers slugs."""

from layers_map.mapping.conversions import fold, slugs, vocabulary
from layers_map.mapping.wire import CHANNEL
from layers_map.schema.lexicon import definition


def _unit_key(text: str) -> str:
    """Symbols keep their case (S is siemens, s is seconds); spelt-out names do not."""
    text = text.strip().replace("µ", "u").replace("μ", "u")
    is_symbol = len(text) <= 2 and text.lower() not in ("v", "uv", "au", "px")
    return text if is_symbol else fold(text).replace("meter", "metre")


UNIT = vocabulary(
    {
        "volt": ("V", "V", "V", "volts", "volt"),
        "millivolt": ("mV", "mV", "milliV", "millivolts", "millivolt", "mv"),
        "microvolt": ("µV", "uV", "microV", "microvolts", "microvolt"),
        "tesla": ("T", "T", "T", "tesla"),
        "femtotesla": ("fT", "fT", "femtoT", "femtotesla"),
        "ampere": ("A", "A", "A", "amperes", "ampere"),
        "microampere": ("µA", "uA", "microA", "microamperes", "microampere"),
        "ohm": ("Ohm", "Ohm", "Ohm", "ohms", "Ω", "\u2126"),
        "siemens": ("S", "S", "S", "siemens"),
        "microsiemens": ("µS", "uS", "microS", "microsiemens"),
        "degree-celsius": ("oC", "oC", "degC", "celsius", "°C"),
        "pixel": ("pixel", "px", "pixel", "pixels"),
        "millimetre": ("mm", "mm", "mm", "millimetres", "millimetre"),
        "degree": ("deg", "deg", "deg", "degrees", "degree", "°"),
        "microdegree": ("µdeg", "udeg"),
        "radian": ("rad", "rad", "rad", "radians", "radian"),
        "metre-per-second-squared": ("m/s^2", "m/s^2", "m/s²", "m/s2"),
        "radian-per-second": ("rad/s",),
        "arbitrary": ("arbitrary", "a.u.", "AU", "arbitrary units"),
        "not-applicable": (None,),
    },
    other="custom",
    key=_unit_key,
)

# Layers takes its keywords from BIDS. Any other word is CUSTOM.
CHANNEL_TYPE = slugs(*definition(CHANNEL)["properties"]["type"]["knownValues"], other="CUSTOM")

CHANNEL_STATUS = vocabulary(
    {"good": ("good", "Good", "GOOD"), "bad": ("bad", "Bad", "BAD"), "not-reported": (None,)}
)

RECORDING_TYPE = slugs("continuous", "epoched", "discontinuous")

MATERIAL = vocabulary(
    {
        "ag-agcl": ("Ag/AgCl", "Ag-AgCl", "AgCl", "silver/silver chloride"),
        "platinum": ("platinum", "Pt"),
        "platinum-iridium": ("platinum-iridium", "Pt/Ir", "PtIr", "platinum/iridium"),
        "gold": ("gold", "Au"),
        "tin": ("tin", "Sn"),
        "stainless-steel": ("stainless steel",),
        "silicon": ("silicon",),
    },
    other="custom",
)

HEMISPHERE = vocabulary(
    {
        "left": ("L", "left", "Left", "lh"),
        "right": ("R", "right", "Right", "rh"),
        "not-reported": (None,),
    }
)
