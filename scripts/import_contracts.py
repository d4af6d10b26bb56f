"""A contract for import-linter: a package's modules are imported only from inside it."""

from importlinter import Contract, ContractCheck, output


class ExportsOnly(Contract):
    def check(self, graph, verbose):
        offences = [
            f"{importer} imports {imported}"
            for importer in sorted(graph.modules)
            for imported in graph.find_modules_directly_imported_by(importer)
            if "." in imported and not f"{importer}.".startswith(imported.rpartition(".")[0] + ".")
        ]
        return ContractCheck(kept=not offences, metadata={"offences": offences})

    def render_broken_contract(self, check):
        for offence in check.metadata["offences"]:
            output.print_error(f"{offence}. Import the name from its package.")
