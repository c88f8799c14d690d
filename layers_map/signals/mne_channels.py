"""What MNE and Layers each call a channel's type and a coordinate frame."""

# Of two Layers types with one MNE type, the first is the one that MNE's becomes.
MNE_TYPES = {
    "EEG": "eeg",
    "MISC": "misc",
    "EOG": "eog",
    "HEOG": "eog",
    "VEOG": "eog",
    "ECG": "ecg",
    "EMG": "emg",
    "GSR": "gsr",
    "RESP": "resp",
    "TEMP": "temperature",
    "PPG": "bio",
    "PUPIL": "pupil",
    "EYEGAZE": "eyegaze",
    "TRIG": "stim",
    "SEEG": "seeg",
    "ECOG": "ecog",
    "DBS": "dbs",
    "MEGMAG": "mag",
    "MEGGRADAXIAL": "mag",
    "MEGGRADPLANAR": "grad",
    "MEGREFMAG": "ref_meg",
    "MEGREFGRADAXIAL": "ref_meg",
    "MEGREFGRADPLANAR": "ref_meg",
    "HLU": "chpi",
    "NIRSCWAMPLITUDE": "fnirs_cw_amplitude",
    "NIRSCWOPTICALDENSITY": "fnirs_od",
    "NIRSCWHBO": "hbo",
    "NIRSCWHBR": "hbr",
}
# MNE's "bio" is any signal of the body.
LAYERS_TYPES = {mne: own for own, mne in reversed(MNE_TYPES.items())} | {"bio": "MISC"}
ELECTRODES = ("eeg", "seeg", "ecog", "dbs")
MNE_FRAMES = {
    "captrak": "head",
    "elekta-neuromag-head": "head",
    "ctf-head": "ctf_head",
    "bti-4d-head": "ctf_head",
    "eeglab": "ctf_head",
    "acpc": "ras",
    "scanner-ras": "ras",
    "individual-t1": "mri",
    "fsaverage": "mni_tal",
    "mni305": "mni_tal",
}
LANDMARKS = ("nasion", "lpa", "rpa")
