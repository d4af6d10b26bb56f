import base64
from html.parser import HTMLParser
from xml.etree import ElementTree


class Page(HTMLParser):
    """A report's text and plots. Reading one checks that it is inert and self-contained."""

    def __init__(self, file):
        super().__init__()
        self.text, self.plots, self.n_pictures = "", [], 0
        self.feed(file.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        assert tag not in ("script", "link", "iframe")
        assert dict(attributes).get("href", "#").startswith("#")
        if tag == "img":
            kind, content = dict(attributes)["src"].split(";base64,")
            if kind == "data:image/svg+xml":
                self.plots.append(
                    "".join(ElementTree.fromstring(base64.b64decode(content)).itertext())
                )
            else:
                assert kind == "data:image/jpeg"
                self.n_pictures += 1

    def handle_data(self, data):
        self.text += data
