"""Time `evenband.prepare` beside MNE's read, filter, notch and resample, on one core each.

    python benchmarks/prepare.py [--hours 1] [--channels 64] [--sfreq 500] [--skip-mne]

The simulated files go to a temporary folder. Each run has a fresh process, so that its peak
memory is its own. Imports are not timed; writing the result is timed for evenband only.
"""

import argparse
import multiprocessing
import os
import platform
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"

import numpy as np  # noqa: E402

MICROVOLTS_PER_COUNT = 0.1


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


def with_evenband(path: Path, out: Path) -> None:
    import evenband

    evenband.prepare(path, out=out, jobs=1)


def with_mne(path: Path, out: Path) -> None:
    import mne

    mne.set_log_level("error")
    for file in [*path.rglob("*.edf"), *path.rglob("*.vhdr")]:
        raw = mne.io.read_raw(file, preload=True)
        raw.filter(0.3, 75).notch_filter([50, 60]).resample(200)


def measure(work, warm_up: Path, path: Path) -> tuple[float, float, float]:
    """CPU seconds, wall seconds and peak megabytes. A short file first pays for the imports."""
    with tempfile.TemporaryDirectory(dir=path.parent) as out:
        work(warm_up, Path(out, "warm-up"))
        cpu, wall = time.process_time(), time.perf_counter()
        work(path, Path(out, "corpus"))
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return cpu, wall, peak / (1e6 if sys.platform == "darwin" else 1e3)


def in_fresh_process(*arguments) -> tuple[float, float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--hours", type=float, default=1.0)
    parser.add_argument("--channels", type=int, default=64)
    parser.add_argument("--sfreq", type=int, default=500)
    parser.add_argument("--short-files", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3, help="the quickest run is shown")
    parser.add_argument("--skip-mne", action="store_true", help="MNE needs gigabytes an hour")
    args = parser.parse_args()

    from evenband.electrodes.names import SITES

    names = list(dict.fromkeys(SITES.values()))[: args.channels]
    tools = {"evenband": with_evenband} | ({} if args.skip_mne else {"MNE": with_mne})
    long_seconds = round(args.hours * 3600)
    cases = {
        f"EDF, {args.hours:g} h": (write_edf, 1, long_seconds),
        f"BrainVision, {args.hours:g} h": (write_brainvision, 1, long_seconds),
        f"EDF, {args.short_files} files of 20 s": (write_edf, args.short_files, 20),
    }
    print(f"{len(names)} channels at {args.sfreq} Hz, simulated; {platform.platform()}\n")
    print("| files | tool | CPU s | wall s | peak MB | times as fast as MNE, by CPU |")
    print("|---|---|--:|--:|--:|--:|")
    for title, (write, n_files, seconds) in cases.items():
        if not n_files:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["EVENBAND_CACHE"] = str(Path(scratch, "cache"))
            warm_up, timed = Path(scratch, "warm-up"), Path(scratch, "timed")
            write(warm_up / "0", 40, names, args.sfreq)
            for number in range(n_files):
                write(timed / str(number), seconds, names, args.sfreq)
            runs = [
                {tool: in_fresh_process(work, warm_up, timed) for tool, work in tools.items()}
                for _ in range(args.repeats)
            ]
        best = {tool: min(run[tool] for run in runs) for tool in tools}
        for tool, (cpu, wall, peak) in best.items():
            ratio = f"{best['MNE'][0] / cpu:.1f}" if "MNE" in best else ""
            print(f"| {title} | {tool} | {cpu:.2f} | {wall:.2f} | {peak:.0f} | {ratio} |")


if __name__ == "__main__":
    main()
