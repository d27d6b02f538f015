"""`fracreg check`."""

from argparse import Namespace

from fracreg.errors import printable, quote
from fracreg.study.devices import allowed_devices, local_gpus
from fracreg.study.reader import parse_setting
from fracreg.study.study import Study


def read(options: Namespace) -> Study:
    """The study that the arguments name, with their overrides."""
    return Study(options.study, dict(map(parse_setting, options.set)))


def check(options: Namespace) -> int:
    """Print the axes and the number of runs."""
    study = read(options)
    if study.devices != ["auto"] or any(run.general.device for _, run in study.cells):
        for _, run in study.cells:
            allowed_devices(run, study.devices, local_gpus)
    axes = {dimension.name: dimension.labels for dimension in study.dimensions} | {"seed": study.seeds}
    lines = [f"{name} ({len(labels):,}): {quote(labels[:100])}" for name, labels in axes.items()]
    runs = f"{study.count:,} {'run' if study.count == 1 else 'runs'}"
    verdict = f"{runs}, all valid."
    if search := study.search:
        keys = [f"  {name}: {each}" for name, each in zip(search.names, search.space, strict=True)]
        lines = [f"trial ({search.options.trials:,}): to minimise {search.options.minimise}", *keys, *lines]
        verdict = f"{runs}. The ends of each range and all listed values are valid."
    print(printable("\n".join(filter(None, [study.title, *lines, *study.files.accounts, verdict]))))
    return 0
