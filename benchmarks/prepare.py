"""Time `evenband prepare` beside MNE's read, filter, notch and resample, on one core each.

    python benchmarks/prepare.py [CASE ...] [--data TASK_OR_FOLDER ...] [--repeats 3] [--skip-mne]

A CASE is a simulated folder, as FORMAT:FILES:CHANNELS:HERTZ:SECONDS. Both tools are timed from
start to exit. Only evenband checks the signal, looks for copies and writes its result.
"""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from evenband.electrodes.names import SITES

MICROVOLTS_PER_COUNT = 0.1
CASES = (
    *("edf:30:64:500:300", "vhdr:30:32:1000:300", "edf:60:19:256:300"),  # ordinary studies
    *("edf:1:64:500:3600", "edf:100:64:500:20"),
)
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def seconds_of_noise(n_seconds: int, n_channels: int, sfreq: int):
    """16-bit samples of about 20 µV, as `(n_channels, sfreq)` for each second."""
    rng = np.random.default_rng()
    pool = rng.normal(0, 20 / MICROVOLTS_PER_COUNT, (n_channels, 10 * sfreq)).astype("<i2")
    for start in rng.integers(9 * sfreq, size=n_seconds):
        yield pool[:, start : start + sfreq]


def write_edf(folder: Path, n_seconds: int, names: list[str], sfreq: int) -> None:
    """A record at a time: edfio would need the whole signal in memory."""
    count = len(names)
    fields = [(8, 0), (80, "X"), (80, "X"), (8, "01.01.20"), (8, "00.00.00")]
    fields += [(8, 256 * (count + 1)), (44, ""), (8, n_seconds), (8, 1), (4, count)]
    fields += [(16, name) for name in names]
    ranges = [(8, -3276.8), (8, 3276.7), (8, -32768), (8, 32767)]
    for field in [(80, ""), (8, "uV"), *ranges, (80, ""), (8, sfreq), (32, "")]:
        fields += [field] * count
    folder.mkdir(parents=True)
    path = folder / "eeg.edf"
    with path.open("wb") as file:
        file.write("".join(str(value).ljust(width) for width, value in fields).encode())
        file.writelines(second.tobytes() for second in seconds_of_noise(n_seconds, count, sfreq))


def write_brainvision(folder: Path, n_seconds: int, names: list[str], sfreq: int) -> None:
    folder.mkdir(parents=True)
    with (folder / "eeg.eeg").open("wb") as file:
        file.writelines(s.T.tobytes() for s in seconds_of_noise(n_seconds, len(names), sfreq))
    (folder / "eeg.vmrk").write_text("Brain Vision Data Exchange Marker File, Version 1.0\n")
    header = [
        "Brain Vision Data Exchange Header File Version 1.0",
        "[Common Infos]\nCodepage=UTF-8\nDataFile=eeg.eeg\nMarkerFile=eeg.vmrk",
        "DataFormat=BINARY\nDataOrientation=MULTIPLEXED",
        f"NumberOfChannels={len(names)}\nSamplingInterval={1e6 / sfreq}",
        "[Binary Infos]\nBinaryFormat=INT_16\n[Channel Infos]",
        *(f"Ch{i}={name},,{MICROVOLTS_PER_COUNT},µV" for i, name in enumerate(names, 1)),
    ]
    path = folder / "eeg.vhdr"
    path.write_text("\n".join(header) + "\n", encoding="utf-8")


def simulated(case: str, folder: Path) -> list[Path]:
    suffix, *numbers = case.split(":")
    n_files, n_channels, sfreq, seconds = map(int, numbers)
    write = {"edf": write_edf, "vhdr": write_brainvision}[suffix]
    names = list(dict.fromkeys(SITES.values()))[:n_channels]
    for number in range(n_files):
        write(folder / str(number), seconds, names, sfreq)
    return sorted(folder.rglob(f"*.{suffix}"))


def recordings_in(data: Path) -> list[Path]:
    from evenband.data.opening import resolve

    return [path for listing in resolve([data], {}) for path in listing.recordings.values()]


def cost(*arguments: object) -> tuple[float, float, float]:
    """CPU seconds, wall seconds and peak megabytes of one Python process."""
    command, started = [sys.executable, *map(str, arguments)], time.perf_counter()
    process = subprocess.Popen(command, env=os.environ | ONE_THREAD, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command[:4])} failed.")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return usage.ru_utime + usage.ru_stime, time.perf_counter() - started, megabytes


def compare(title: str, data: Path, files: list[Path], args: argparse.Namespace) -> None:
    runs = {"evenband": []} | ({} if args.skip_mne else {"MNE": []})
    for _ in range(args.repeats):
        with tempfile.TemporaryDirectory() as out:
            runs["evenband"].append(
                cost("-m", "evenband", "prepare", data, "--out", out, "--jobs", 1)
            )
        if "MNE" in runs:
            runs["MNE"].append(cost(Path(__file__).with_name("prepare_with_mne.py"), *files))
    for tool, costs in runs.items():
        cpu, wall, peak = min(costs)
        ratio = f"{min(runs['MNE'])[0] / cpu:.1f}" if "MNE" in runs else ""
        print(f"| {title} | {tool} | {cpu:.2f} | {wall:.2f} | {peak:.0f} | {ratio} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", help=f"default, without --data: {' '.join(CASES)}")
    parser.add_argument("--data", nargs="+", type=Path, default=[], help="real recordings")
    parser.add_argument("--repeats", type=int, default=3, help="the quickest run is shown")
    parser.add_argument("--skip-mne", action="store_true", help="MNE needs gigabytes an hour")
    args = parser.parse_args()

    print(f"{platform.platform()}\n")
    print("| files | tool | CPU s | wall s | peak MB | times as fast as MNE, by CPU |")
    print("|---|---|--:|--:|--:|--:|")
    for case in args.cases or ([] if args.data else CASES):
        with tempfile.TemporaryDirectory() as scratch:
            compare(f"simulated {case}", Path(scratch), simulated(case, Path(scratch)), args)
    for data in args.data:
        compare(data.name, data, recordings_in(data), args)


if __name__ == "__main__":
    main()
