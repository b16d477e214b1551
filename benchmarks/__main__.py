"""The command line."""

import argparse
import os
import platform
from importlib import metadata, util
from pathlib import Path

# Neighbours share their inner loops.
BENCHMARKS = {
    "svm": "fit and predict, beside scikit-learn and scikit-learn-intelex",
    "svm-linear": "linear and low-rank kernels on unscaled data, beside an RBF fit",
    "svm-large": "fits of up to 270,000 rows, beside the last release and scikit-learn-intelex",
    "embeddings": "SVC on wide, dense rows, beside scikit-learn-intelex",
    "many-classes": "hundreds of small classes and one-row predictions, beside scikit-learn",
    "search": "SVCCV, beside GridSearchCV",
    "mkl": "multiple kernel learning, beside a loop around scikit-learn's SVC",
    "ramp": "RampSVC beside SVC under label noise",
    "overhead": "small fits, import and compile time, memory and a parallel grid search",
    "gram": "Gram matrices, beside sklearn.metrics.pairwise",
    "own-radial": "a RadialKernel that restates RBF, beside the built-in kernel",
    "distributed": "rounds and bytes on a Dask cluster, against the number of shards",
    "molecules": "Tanimoto beside RDKit, and Gaussian processes on Photoswitch and ESOL",
    "tables": "the estimators for raw tables, beside gradient boosting and xRFM",
    "gp": "Gaussian processes that learn their kernels, beside scikit-learn and GPyTorch",
    "lowrank": "approximations, beside scikit-learn's",
    "sums": "kernel sums to a tolerance, beside exact ones, and ridge regression on them",
    "density": "KernelDensity beside scikit-learn's, and its growth to a million points",
    "graphs": "graph kernels beside GraKeL, and learning on large graphs",
    "trees": "tree kernels, beside plain Python",
    "own-features": "a FeatureKernel that restates Spectrum, beside the built-in kernel",
    "gkm": "gapped k-mer machines, beside the last release and LS-GKM",
    "explain": "explanations beside a prediction, and variant effects beside scoring each mutant",
    "lattices": "kernels on weighted automata as their paths multiply, and beside pynini",
    "strings": "string kernels, beside CountVectorizer and strkernels",
    "structured": "structured SVMs, beside CRFsuite and pygmtools",
    "hashing": "hashed multitask learning, beside HashingVectorizer and Vowpal Wabbit",
    "linear": "linear SVMs and the svmlight parser beside scikit-learn's, and training from disk",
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
        help="a few rows of each table, on smaller problems, timed once",
    )
    parser.add_argument("--only", nargs="+", default=[], help="run the rows with these words")
    arguments = parser.parse_args()
    if arguments.data and not arguments.data.is_dir():
        parser.error(f"there is no data folder {arguments.data}")
    if not all(map(util.find_spec, ["matplotlib", "pandas", "psutil"])):
        parser.error('the benchmarks need more packages: pip install ".[bench]"')

    from benchmarks.measure import Run
    from benchmarks.running import run_one, run_two_at_a_time

    versions = [f"{name} {metadata.version(name)}" for name in ("gramian", "scikit-learn", "numba")]
    print(f"{', '.join(versions)}; {os.cpu_count()} cores, {platform.machine()}")
    if not arguments.data:
        print("No data folder was given, so this runs on bundled and generated data.")
    if arguments.quick:
        print("A quick run shows that the benchmarks work. Its times and sizes are rough.")
    run = Run(arguments.data, arguments.quick, arguments.only)
    if arguments.name == "all" and arguments.quick:
        print("Two benchmarks run at a time and disturb each other. For ratios, name one.")
        run_two_at_a_time(BENCHMARKS, run)
    else:
        for name in BENCHMARKS if arguments.name == "all" else [arguments.name]:
            run_one(name, run)


if __name__ == "__main__":
    main()
