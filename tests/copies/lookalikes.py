"""Different pictures that look alike, and marks on photos, all seeded. Benchmarks use them too.

A maker takes a generator, which settles what its pictures share, and returns a function that draws
one of them from a number. No two numbers give the same picture.
"""

import io
from functools import cache
from importlib.resources import files

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

from tests.photos import FIRST, SECOND

from .edits import jpeg

TEXT = """amber anchor basket bridge candle carbon cellar copper dinner engine falcon forest garden
hammer harbour island jacket kettle ladder lemon market meadow needle orange paper pepper quiet
ribbon river saddle silver summer ticket timber valley velvet wallet window winter yellow"""
WORDS = TEXT.split()
FACES = "DejaVuSans", "DejaVuSerif", "DejaVuSansMono", "DejaVuSans-Bold", "STIXGeneral"


@cache
def font(face, size):
    return ImageFont.truetype(str(files("matplotlib") / f"mpl-data/fonts/ttf/{face}.ttf"), size)


@cache
def photo(number):
    return Image.open((FIRST + SECOND)[number % 8]).convert("RGB")


def words(rng, n):
    return " ".join(rng.choice(WORDS, n))


def colour(rng, low=0, high=256):
    return tuple(rng.integers(low, high, 3).tolist())


class Page:
    """A picture with text, whose positions are in hundredths of its width."""

    def __init__(self, width, height, face, ground="white"):
        self.picture = Image.new("RGB", (width, round(width * height / 100)), ground)
        self.draw, self.face, self.unit = ImageDraw.Draw(self.picture), face, width / 100

    def text(self, x, y, text, size, fill="black"):
        face = font(self.face, max(9, round(size * self.unit)))
        self.draw.text((round(x * self.unit), round(y * self.unit)), text, fill, face)

    def box(self, *corners, **style):
        self.draw.rectangle([round(value * self.unit) for value in corners], **style)


def invoices(rng, width=None, vary=True):
    width, face = width or rng.choice([620, 827, 1240, 1654]), rng.choice(FACES)
    ink, seed, size = colour(rng, 0, 140), rng.integers(2**31), rng.uniform(1.4, 2.1)

    def draw(number):
        shared, page = np.random.default_rng(seed), Page(int(width), 141, face)
        own = np.random.default_rng([seed, number * vary])
        page.picture.paste(photo(seed).resize((width // 8,) * 2), (width // 12,) * 2)
        page.text(25, 11, words(shared, 2).title(), 5, ink)
        page.text(66, 28, f"Invoice {48200 + number}", size)
        page.box(8, 44, 92, 48, fill=ink)
        for line in range(3):
            page.text(8, 28 + 3 * line, words(own, 2).title(), size)
        for line in range(6):
            page.text(10, 50 + 5 * line, words(own, 3), size)
            page.text(80, 50 + 5 * line, f"{own.uniform(10, 900):.2f}", size)
            page.box(8, 54 + 5 * line, 92, 54 + 5 * line, fill="grey")
            page.text(8, 112 + 3 * line, words(shared, 9), size, "#444")
        return page.picture

    return draw


def serial_numbers(rng, width=None):
    """Invoices that differ only in their number, often by one digit."""
    return invoices(rng, width, vary=False)


def forms(rng, width=None):
    """They differ in one to three short entries, or only in which boxes are ticked."""
    width, face = width or rng.choice([700, 1000, 1240]), rng.choice(FACES)
    seed, n_filled, pen = rng.integers(2**31), rng.integers(4), colour(rng, 0, 150)

    def draw(number):
        shared, own = np.random.default_rng(seed), np.random.default_rng([seed, number])
        page = Page(int(width), 130, face)
        page.text(8, 5, words(shared, 2).title(), 4.5)
        for line in range(10):
            top = 18 + 10 * line
            page.text(8, top + 1, words(shared, 2), 2)
            page.box(40, top, 82, top + 5, outline="black", width=2)
            page.box(87, top + 1, 89.5, top + 3.5, outline="black")
            page.text(41, top + 1, words(own if line < n_filled else shared, 1), 2, pen)
            page.text(87.6, top + 1, "x" * (number >> line & 1), 2, pen)
        return page.picture

    return draw


def receipts(rng, width=None):
    width, face, seed = width or rng.choice([300, 384, 576]), rng.choice(FACES), rng.integers(2**31)
    paper, is_fixed = colour(rng, 235), rng.random() < 0.5

    def draw(number):
        shared, own = np.random.default_rng(seed), np.random.default_rng([seed, number])
        n_lines = 6 if is_fixed else own.integers(3, 12)
        page = Page(int(width), 110 + 7 * n_lines, face, paper)
        page.text(10, 6, words(shared, 2).upper(), 8)
        for line in range(4):
            page.text(8, 20 + 6 * line, words(shared, 4), 4)
            page.text(8, 72 + 7 * n_lines + 6 * line, words(shared, 4), 4)
        for line in range(n_lines):
            page.text(6, 52 + 7 * line, words(own, 2), 4.5)
            page.text(78, 52 + 7 * line, f"{own.uniform(1, 40):.2f}", 4.5)
        page.text(30, 58 + 7 * n_lines, f"No. {number:04}", 6)
        return page.picture

    return draw


def scans(rng, width=None):
    """Invoices that lie a little askew on grey, noisy paper."""
    invoice = invoices(rng, width)

    def draw(number):
        own = np.random.default_rng(number)
        shift = tuple(own.integers(-15, 16, 2).tolist())
        page = invoice(number).rotate(own.uniform(-1.5, 1.5), 3, translate=shift, fillcolor="white")
        return noisy(page.filter(ImageFilter.GaussianBlur(0.5)).point(lambda v: 0.92 * v), own, 3)

    return draw


def screens(rng, width=None):
    """An app that shows another balance, and in some sets other messages."""
    width, face = width or rng.choice([375, 750, 1080]), rng.choice(FACES)
    seed, bar, is_dark, n_own = rng.integers(2**31), colour(rng), rng.integers(2), rng.integers(4)
    ground, card, ink = [("#f2f2f6", "white", "#777"), ("#111", "#262629", "#999")][is_dark]

    def draw(number):
        shared, own = np.random.default_rng(seed), np.random.default_rng([seed, number])
        page = Page(int(width), 200, face, ground)
        page.box(0, 0, 100, 22, fill=bar)
        page.text(6, 9, words(shared, 1).title(), 7, "white")
        page.text(6, 27, f"Balance {310 + number}.00", 3.6, ink)
        for line in range(7):
            top, side = 36 + 22 * line, int(width) // 7
            page.box(3, top, 97, top + 19, fill=card)
            icon = photo(seed + line).resize((side, side))
            page.picture.paste(icon, (side // 2, round((top + 2) * page.unit)))
            page.text(25, top + 6, words(own if line < n_own else shared, 3), 4, ink)
        return page.picture

    return draw


def plain_words(rng, width=None):
    width, face = width or rng.choice([256, 640, 1280, 1920]), rng.choice(FACES)
    grounds, size = (colour(rng, 0, 120), colour(rng, 0, 120)), rng.choice([1.5, 3, 8])
    # Some are the start of another, or another one turned or mirrored.
    texts = ["market", "markets", "marker", "b", "d", "p", "q", "6", "9", "<", ">", "o", "O"]
    texts += [word for word in WORDS if word != "market"]

    def draw(number):
        page = Page(int(width), 56, face)
        ramp = Image.linear_gradient("L").resize(page.picture.size)
        page.picture.paste(ImageOps.colorize(ramp, grounds[0], grounds[int(size < 8)]))
        page.text(40, 24, texts[number % len(texts)] + "!" * (number // len(texts)), size, "white")
        return page.picture

    return draw


def fixed_camera(rng, width=None):
    """Each frame has its own noise, and another small subject, which may be faint."""
    width, seed = int(width or rng.choice([480, 640, 1280])), rng.integers(2**31)
    scene = ImageOps.fit(photo(seed), (width, width * 3 // 4))
    side, opacity, stays = rng.choice([16, 24, 48]), rng.choice([128, 255]), rng.integers(2)

    def draw(number):
        own, frame = np.random.default_rng([seed, number]), scene.copy()
        source = photo(seed + own.integers(1, 8))
        left, top = own.integers(np.subtract(source.size, 200)).tolist()
        subject = source.resize((side, side), box=(left, top, left + 200, top + 200))
        place = (width // 3,) * 2 if stays else own.integers(np.subtract(scene.size, side)).tolist()
        frame.paste(subject, tuple(place), Image.new("L", subject.size, int(opacity)))
        return noisy(frame, own, 2)

    return draw


def pan(rng, width=None):
    """A window that moves along a strip of photos."""
    width = int(width or rng.choice([240, 400]))
    strip, step = Image.new("RGB", (24 * width, width)), rng.choice([0.03, 0.12, 0.3])
    for place, number in enumerate(rng.permutation(8)):
        strip.paste(ImageOps.fit(photo(number), (2 * width, width)), (2 * width * place, 0))

    def draw(number):
        left = round(number * step * width)
        return strip.crop((left, 0, left + width * 4 // 3, width))

    return draw


TEMPLATES = [invoices, serial_numbers, forms, receipts, scans, screens, plain_words, fixed_camera]


def noisy(picture, rng, deviation):
    noise = deviation * rng.standard_normal((picture.height, picture.width, 1), np.float32)
    return Image.fromarray(np.clip(np.asarray(picture) + noise, 0, 255).astype(np.uint8))


def sent(picture, rng):
    """The file that a messenger makes of a picture."""
    factor = rng.choice([1, 0.8, 2 / 3, 0.5])
    size = round(picture.width * factor), round(picture.height * factor)
    return jpeg(picture.resize(size, int(rng.choice([1, 2, 3]))), rng.integers(50, 93))


def lookalikes(maker, n, n_sent, seed, width=None):
    """The files of ``n`` different pictures, and then those of copies of the first ``n_sent``."""
    rng = np.random.default_rng(seed)
    draw, quality, saved = maker(rng, width), rng.choice([0, 75, 92]), []
    for picture in map(draw, range(n)):
        picture.save(buffer := io.BytesIO(), "PNG", compress_level=1)
        saved.append(jpeg(picture, quality) if quality else buffer.getvalue())
    return saved + [sent(Image.open(io.BytesIO(file)), rng) for file in saved[:n_sent]]


def overlaid(picture, paint):
    layer = Image.new("RGBA", picture.size)
    paint(ImageDraw.Draw(layer), *picture.size)
    return Image.alpha_composite(picture.convert("RGBA"), layer).convert("RGB")


def lettering(rng, size):
    return font(rng.choice(FACES), max(8, round(size)))


def watermark(picture, rng):
    text, fill = f"{words(rng, 1)}-pics.example", (255, 255, 255, int(rng.integers(70, 180)))
    face, height = lettering(rng, picture.width * rng.uniform(0.06, 0.09)), rng.uniform(0.3, 0.7)
    return overlaid(picture, lambda d, w, h: d.text((w / 2, h * height), text, fill, face, "mm"))


def tiled_watermark(picture, rng):
    """The same on every photo, as a stock agency's is."""

    def paint(draw, width, height):
        for row, column in np.ndindex(4, 3):
            place = width * (column + row % 2 / 3) / 3, height * (row + 0.3) / 4
            draw.text(place, "sample", (255, 255, 255, 110), font(FACES[3], max(8, width // 18)))

    return overlaid(picture, paint)


def logo(picture, rng):
    """The same on every photo, in one of the corners."""
    marked, side = picture.copy(), round(min(picture.size) * rng.uniform(0.15, 0.3))
    place = rng.choice([0.04, 0.96], 2) * np.subtract(picture.size, side)
    marked.paste(photo(5).resize((side, side)), tuple(place.astype(int).tolist()))
    return marked


def caption(picture, rng):
    """On a band that covers the foot of the photo or is added to it, or straight on the photo."""
    band, style = round(picture.height * rng.uniform(0.1, 0.2)), rng.integers(3)
    marked = ImageOps.expand(picture, (0, 0, 0, band * int(style == 0)))
    draw, (width, height) = ImageDraw.Draw(marked), marked.size
    if style < 2:
        draw.rectangle((0, height - band, width, height), colour(rng, 0, 60))
    face, middle = lettering(rng, 0.55 * band), (width / 2, height - band / 2)
    draw.text(middle, words(rng, 3), "white", face, "mm", stroke_width=1, stroke_fill="black")
    return marked


def date_stamp(picture, rng):
    text = f"{rng.integers(1995, 2025)}/{rng.integers(1, 13):02}/{rng.integers(1, 29):02}"
    face = lettering(rng, picture.width * rng.uniform(0.025, 0.05))
    return overlaid(picture, lambda d, w, h: d.text((0.96 * w, 0.96 * h), text, "#f80", face, "rs"))


def bar(picture, rng):
    size = np.multiply(picture.size, [rng.uniform(0.15, 0.6), rng.uniform(0.05, 0.15)])
    corner = rng.uniform(0.2, 0.8, 2) * (picture.size - size)
    return overlaid(picture, lambda d, w, h: d.rectangle([*corner, *corner + size], "black"))


MARKS = [watermark, tiled_watermark, logo, caption, date_stamp, bar]
