"""The script that `prepare.py` compares with: MNE's read, filter, notch and resample of each file.

    python benchmarks/prepare_with_mne.py FILE...

Like evenband, it filters only what lies below the Nyquist frequency. It writes nothing.
"""

import sys

import mne

mne.set_log_level("error")
for path in sys.argv[1:]:
    raw = mne.io.read_raw(path, preload=True)
    nyquist = raw.info["sfreq"] / 2
    raw.filter(0.3, 75 if nyquist > 75 else None)
    if mains := [hertz for hertz in (50, 60) if hertz + 1 < nyquist]:
        raw.notch_filter(mains)
    raw.resample(200)
