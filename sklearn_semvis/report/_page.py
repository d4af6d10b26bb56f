"""Rendering a template into one file, with its plots and pictures inside it."""

import base64
import io
import math
import os
import re
import warnings
from pathlib import Path

import jinja2
from PIL import Image

import sklearn_semvis as sv

from .._utils import check_output_path, counted, import_extra, write_output
from ..images import ImageLike, UnreadableImageError, read_image

# Text stays text in the SVG, so the browser finds fonts for any script.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "semvis", "font.size": 10.5}
_SVG_METADATA = ("Creator", "Date", "Format", "Type")


def check_report_path(path: str | os.PathLike[str], *, plots: bool = True) -> None:
    """Fail now, and not after a long computation, if no report could be written to ``path``."""
    if plots:
        import_extra("matplotlib", extra="plot", needed_for="A report")
    check_output_path(path, "report", (".html", ".htm"))


def write_page(template: str, path: str | os.PathLike[str], **context: object) -> None:
    """Render one of the package's templates. An older report is kept if that fails."""
    check_report_path(path, plots=False)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        picture=picture,
        counted=counted,
        number=_number,
        split_lead=_split_lead,
        file_name=_file_name,
    )
    page = environment.get_template(template).render(plot=_plot, **context)
    write_output(path, page)


def _plot(display: str, *args: object, **options: object) -> str:
    """A display as an SVG data URL. It is drawn without pyplot, in Matplotlib's default style."""
    style = import_extra("matplotlib.style", extra="plot", needed_for="A report")
    from matplotlib.figure import Figure

    draw = getattr(sv.plotting, display).from_result
    buffer = io.BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure = Figure(layout="constrained")
        figure.set_size_inches(draw(*args, **options, ax=figure.subplots()).figsize)
        figure.savefig(buffer, format="svg", dpi=150, metadata=dict.fromkeys(_SVG_METADATA))
    return _data_url("image/svg+xml", buffer)


def picture(image: ImageLike, max_side: int = 160) -> str:
    buffer = io.BytesIO()
    Image.fromarray(read_image(image, max_side=max_side)).save(
        buffer, "JPEG", quality=92, subsampling=0
    )
    return _data_url("image/jpeg", buffer)


def thumbnail(image: ImageLike, max_side: int = 160) -> str | None:
    """The picture, or None for an image that may have been removed since."""
    try:
        return picture(image, max_side)
    except UnreadableImageError:
        return None


def _data_url(media_type: str, content: io.BytesIO) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content.getvalue()).decode()}"


def _file_name(path: str, label: object) -> str:
    """A file with its folder, unless that is its class. The rest of a path is long, and private."""
    *folder, name = Path(path).parts[-2:]
    return name if folder == [str(label)] else "/".join([*folder, name])


def _split_lead(finding: str) -> tuple[str, str]:
    """A finding's opening question or claim, if more follows it, and the rest."""
    end = match.end() if (match := re.search(r"[.?:](?= )", finding)) else 0
    return finding[:end], finding[end:]


def _number(value: float | None, specification: str = "z.2f") -> str:
    return "–" if value is None or math.isnan(value) else format(value, specification)
