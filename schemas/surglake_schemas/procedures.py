"""Phase, tool and class names of the public datasets. An id is a position in its tuple."""

CHOLEC80_PHASES = (
    "Preparation",
    "CalotTriangleDissection",
    "ClippingCutting",
    "GallbladderDissection",
    "GallbladderPackaging",
    "CleaningCoagulation",
    "GallbladderRetraction",
)
CHOLEC80_TOOLS = ("Grasper", "Bipolar", "Hook", "Scissors", "Clipper", "Irrigator", "SpecimenBag")
M2CAI16_PHASES = ("TrocarPlacement", *CHOLEC80_PHASES)
AUTOLAPARO_PHASES = (
    "Preparation",
    "Dividing Ligament and Peritoneum",
    "Dividing Uterine Vessels and Ligament",
    "Transecting the Vagina",
    "Specimen Removal",
    "Suturing",
    "Washing",
)

IDLE = "Idle"
CATARACTS_STEPS = (
    IDLE,
    "Toric Marking",
    "Implant Ejection",
    "Incision",
    "Viscodilatation",
    "Capsulorhexis",
    "Hydrodissection",
    "Nucleus Breaking",
    "Phacoemulsification",
    "Vitrectomy",
    "Irrigation/Aspiration",
    "Preparing Implant",
    "Manual Aspiration",
    "Implantation",
    "Positioning",
    "OVD Aspiration",
    "Suturing",
    "Sealing Control",
    "Wound Hydration",
)

CADIS_RAW_CLASSES = (
    "Pupil",
    "Surgical Tape",
    "Hand",
    "Eye Retractors",
    "Iris",
    "Skin",
    "Cornea",
    "Hydrodissection Cannula",
    "Viscoelastic Cannula",
    "Capsulorhexis Cystotome",
    "Rycroft Cannula",
    "Bonn Forceps",
    "Primary Knife",
    "Phacoemulsifier Handpiece",
    "Lens Injector",
    "I/A Handpiece",
    "Secondary Knife",
    "Micromanipulator",
    "I/A Handpiece Handle",
    "Capsulorhexis Forceps",
    "Rycroft Cannula Handle",
    "Phacoemulsifier Handpiece Handle",
    "Capsulorhexis Cystotome Handle",
    "Secondary Knife Handle",
    "Lens Injector Handle",
    "Suture Needle",
    "Needle Holder",
    "Charleux Cannula",
    "Primary Knife Handle",
    "Vitrectomy Handpiece",
    "Mendez Ring",
    "Marker",
    "Hydrodissection Cannula Handle",
    "Troutman Forceps",
    "Cotton",
    "Iris Hooks",
)
CADIS_RAW_ANATOMY = (0, 4, 5, 6)
CADIS_RAW_INSTRUMENTS = range(7, len(CADIS_RAW_CLASSES))

_SCENE = {name: [raw_id] for raw_id, name in enumerate(CADIS_RAW_CLASSES[:7])}
CADIS_TASKS: dict[str, dict[str, list[int]]] = {
    "I": {**_SCENE, "Instrument": list(CADIS_RAW_INSTRUMENTS)},
    "II": {
        **_SCENE,
        "Cannula": [7, 8, 10, 20, 27, 32],
        "Capsulorhexis Cystotome": [9, 22],
        "Tissue Forceps": [11, 33],
        "Primary Knife": [12, 28],
        "Phacoemulsifier Handpiece": [13, 21],
        "Lens Injector": [14, 24],
        "I/A Handpiece": [15, 18],
        "Secondary Knife": [16, 23],
        "Micromanipulator": [17],
        "Capsulorhexis Forceps": [19],
    },
    "III": {name: [raw_id] for raw_id, name in enumerate(CADIS_RAW_CLASSES[:25])},
}
"""For each task, its classes in order, with the raw ids they stand for. Other raw ids are ignored."""
