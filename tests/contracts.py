"""A rule for import-linter: outside a package, only its `__init__` is named."""

import re

from importlinter import Contract, ContractCheck, output


class ThroughPackages(Contract):
    def check(self, graph, verbose):
        modules = {name for name in graph.modules if name.startswith("gramian.")}
        packages = {name.rpartition(".")[0] for name in modules}
        faults = [
            f"{importer}, line {line['line_number']}: {imported}"
            for importer in sorted(modules)
            for imported in graph.find_modules_directly_imported_by(importer) & modules
            for line in graph.get_import_details(importer=importer, imported=imported)
            if not _may_name(
                importer, re.search(r"gramian[\w.]*", line["line_contents"])[0], packages
            )
        ]
        return ContractCheck(kept=not faults, metadata={"faults": faults})

    def render_broken_contract(self, check):
        for fault in check.metadata["faults"]:
            output.print_error(fault)


def _may_name(importer, named, packages):
    """What lies directly in a package around the importer, or a family of solvers."""
    holder = named.rpartition(".")[0]
    inside = f"{importer}.".startswith(f"{holder}.")
    return inside or (holder == "gramian._solvers" and named in packages)
