"""The phantom's classes and phases."""

ANATOMY = ("Pupil", "Iris", "Sclera", "Skin")
INSTRUMENTS = ("Knife", "Cannula", "Forceps", "Phaco Handpiece", "I/A Handpiece", "Lens Injector")
CLASSES = ANATOMY + INSTRUMENTS
"""A class's id is its position."""

PHASE_TOOLS = {
    "Incision": "Knife",
    "Viscodilatation": "Cannula",
    "Capsulorhexis": "Forceps",
    "Hydrodissection": "Cannula",
    "Phacoemulsification": "Phaco Handpiece",
    "CortexAspiration": "I/A Handpiece",
    "Implantation": "Lens Injector",
    "OvdAspiration": "I/A Handpiece",
}
"""The tool in view during each phase, in the order of surgery. It decides a phase that has no look-alike."""

PHASES = tuple(PHASE_TOOLS)

LOOK_ALIKES = (("Viscodilatation", "Hydrodissection"), ("CortexAspiration", "OvdAspiration"))
"""No single frame tells these apart: only the tool that came before does."""
