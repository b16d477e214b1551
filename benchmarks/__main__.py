"""The command line."""

import argparse
import importlib
import os
import platform
import subprocess
import sys
import time
from importlib import metadata, util
from pathlib import Path

BENCHMARKS = {
    "svm": "fit and predict, beside scikit-learn and scikit-learn-intelex",
    "svm-linear": "linear and low-rank kernels on unscaled data, beside an RBF fit",
    "svm-large": "fits of up to 270,000 rows, beside the last release and scikit-learn-intelex",
    "embeddings": "SVC on wide, dense rows, beside scikit-learn-intelex",
    "gram": "Gram matrices, beside sklearn.metrics.pairwise",
    "sums": "kernel sums to a tolerance, beside exact ones, and ridge regression on them",
    "overhead": "small fits, import and compile time, memory and a parallel grid search",
    "many-classes": "hundreds of small classes and one-row predictions, beside scikit-learn",
    "ramp": "RampSVC beside SVC under label noise",
    "strings": "string kernels, beside CountVectorizer and strkernels",
    "lattices": "kernels on weighted automata as their paths multiply, and beside pynini",
    "explain": "explanations beside a prediction, and variant effects beside scoring each mutant",
    "gkm": "gapped k-mer machines, beside the last release and LS-GKM",
    "own-radial": "a RadialKernel that restates RBF, beside the built-in kernel",
    "own-features": "a FeatureKernel that restates Spectrum, beside the built-in kernel",
    "trees": "tree kernels, beside plain Python",
    "graphs": "graph kernels beside GraKeL, and learning on large graphs",
    "molecules": "Tanimoto beside RDKit, and Gaussian processes on Photoswitch and ESOL",
    "lowrank": "approximations, beside scikit-learn's",
    "density": "KernelDensity beside scikit-learn's, and its growth to a million points",
    "gp": "Gaussian processes that learn their kernels, beside scikit-learn and GPyTorch",
    "tables": "the estimators for raw tables, beside gradient boosting and xRFM",
    "linear": "linear SVMs and the svmlight parser beside scikit-learn's, and training from disk",
    "hashing": "hashed multitask learning, beside HashingVectorizer and Vowpal Wabbit",
    "mkl": "multiple kernel learning, beside a loop around scikit-learn's SVC",
    "structured": "structured SVMs, beside CRFsuite and pygmtools",
    "search": "SVCCV, beside GridSearchCV",
    "distributed": "rounds and bytes on a Dask cluster, against the number of shards",
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="\n".join(f"{name:14}{text}" for name, text in BENCHMARKS.items()),
    )
    parser.add_argument("name", choices=[*BENCHMARKS, "all"])
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("GRAMIAN_DATA") or None,
        help="the folder of data sets (default: $GRAMIAN_DATA)",
    )
    parser.add_argument(
        "--quick",
        action="store_true",
        help="a few rows of each table, on smaller problems, timed once and in one process",
    )
    parser.add_argument("--only", nargs="+", default=[], help="run the rows with these words")
    arguments = parser.parse_args()
    if arguments.data and not arguments.data.is_dir():
        parser.error(f"there is no data folder {arguments.data}")
    if not all(map(util.find_spec, ["matplotlib", "pandas", "psutil"])):
        parser.error('the benchmarks need more packages: pip install ".[bench]"')

    from benchmarks.measure import Run

    versions = [f"{name} {metadata.version(name)}" for name in ("gramian", "scikit-learn", "numba")]
    print(f"{', '.join(versions)}; {os.cpu_count()} cores, {platform.machine()}")
    if not arguments.data:
        print("No data folder was given, so this runs on bundled and generated data.")
    if arguments.quick:
        print("A quick run shows that the benchmarks work. Its times and sizes are rough.")
    if arguments.name == "all":
        # On all cores, which is quicker than leaving each loop to its first use.
        subprocess.run([sys.executable, "-m", "gramian", "compile"], check=False)
    for name in BENCHMARKS if arguments.name == "all" else [arguments.name]:
        module = importlib.import_module(f"benchmarks.{name.replace('-', '_')}")
        start = time.perf_counter()
        module.main(Run(arguments.data, arguments.quick, arguments.only))
        print(f"\n{name} took {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    main()
