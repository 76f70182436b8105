"""What the home page says of a scenario, of stored results and of a plugin."""

from pathlib import Path

from textual.content import Content

from metafuse.calls import as_typed
from metafuse.errors import counted
from metafuse.registry import Component
from metafuse.study.results import Results
from metafuse.study.study import Study
from metafuse.study.summary_table import captions, figure
from metafuse.tui.text import lines, plain


def problem(title: str, message: str) -> Content:
    return lines(plain(f"✗ {title}", "bold $text-error"), "", message)


def of_study(study: Study) -> Content:
    methods = {variant.method: variant.settings for variant in study.variants}
    width = min(28, max(map(len, methods)))
    parts: list[Content | str] = [plain(study.title, "bold"), *filter(None, [study.scenario.description]), ""]
    parts += [
        *(_fact(*pair) for pair in study.subject.preview().items()),
        _fact("Measures", ", ".join(study.subject.measures)),
    ]
    for key in study.points[0]:
        parts.append(
            _fact("Sweep", f"{key} = {', '.join(dict.fromkeys(as_typed(point[key]) for point in study.points))}")
        )
    parts += [_fact("Work", counted(study.trial_count, "trial")), "", plain("Methods", "bold $text-accent")]
    for name, settings in methods.items():
        used = ", ".join(value["name"] for value in settings.values() if isinstance(value, dict) and "name" in value)
        parts.append(Content.assemble(plain(f"{name:<{width}}  "), plain(used, "dim")))
    return lines(*parts)


def of_results(results: Results, folder: Path) -> Content:
    name, kind = results.measures[0], "held out" if results.holds_out else "in training"
    parts: list[Content | str] = [plain(results.title, "bold"), *captions(results), _fact("Folder", str(folder)), ""]
    parts.append(plain(f"{name}, {kind}", "bold $text-accent"))
    return lines(*parts, *(f"{figure(row.figures.get(name))}  {row.label}" for row in results.rows[:40]))


def of_component(component: Component) -> Content:
    origin = f"{component.kind} from {component.plugin.origin} {component.plugin.version}"
    parts: list[Content | str] = [plain(component.name, "bold"), plain(origin, "dim"), "", component.summary]
    for each in component.parameters:
        default = "" if each.default is None else f" = {as_typed(each.default)}"
        parts += ["", plain(each.name + default, "bold $text-accent"), each.help, plain(each.accepted, "dim")]
    return lines(*parts)


def _fact(name: str, text: str) -> Content:
    return Content.assemble(plain(f"{name:<10}", "bold $text-accent"), plain(text))
