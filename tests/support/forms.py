"""A page's form, filled in and sent as a browser would."""

import re
from html.parser import HTMLParser


class _Controls(HTMLParser):
    """Those of the form that has the notice `unsent`, which every form with typing has."""

    def __init__(self):
        super().__init__()
        self.sent, self._form, self._open, self._in_template, self._is_wanted = None, [], None, False, False

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        self._in_template |= tag == "template"
        self._is_wanted |= given.get("class") == "unsent"
        if tag == "form":
            self._form = []
        elif tag == "option" and self._open and (self._open[1] is None or "selected" in given):
            self._open[1] = given.get("value", "")
            self._open[2] = "value" not in given
        elif self._in_template or "name" not in given or "disabled" in given:
            pass
        elif tag in ("select", "textarea"):
            self._open = [given["name"], None if tag == "select" else "", tag == "textarea"]
        elif tag == "input" and given.get("type") == "checkbox":
            self._form += [(given["name"], given.get("value", "on"))] * ("checked" in given)
        elif tag == "input":
            self._form.append((given["name"], re.sub("[\r\n]", "", given.get("value", ""))))

    def handle_data(self, data):
        if self._open and self._open[2]:
            self._open[1] += data

    def handle_endtag(self, tag):
        self._in_template &= tag != "template"
        if tag == "option" and self._open:
            self._open[2] = False
        elif tag in ("select", "textarea") and self._open:
            name, value, is_text = self._open
            value = (value or "").removeprefix("\n" * is_text)
            self._form.append((name, re.sub("\r\n|\r|\n", "\r\n", value)))
            self._open = None
        elif tag == "form" and self._is_wanted and self.sent is None:
            self.sent = self._form


class Form:
    def __init__(self, browser, path, page=None):
        self.browser, self.path, self.page = browser, path, page or browser.get(path)
        controls, self.values = _Controls(), {}
        controls.feed(self.page.text)
        for name, value in controls.sent:
            self.values.setdefault(name, []).append(value)

    def __getitem__(self, name):
        return self.values[name][-1]

    def fill(self, values):
        self.values |= {name: value if isinstance(value, list) else [value] for name, value in values.items()}
        return self

    def add_row(self, table, **cells):
        for column, value in cells.items():
            self.values.setdefault(f"{table}.{column}", []).append(value)
        return self

    def send(self, values=None):
        self.fill(values or {})
        return self.browser.post(self.path, self.values)

    def saved(self, values=None):
        """What the next page says."""
        answer = self.send(values)
        assert answer.status_code == 302, answer.context["form"].errors
        return " ".join(map(str, self.browser.get(answer["Location"]).context["messages"]))

    def held(self, values=None):
        """The form as it comes back."""
        answer = self.send(values)
        assert answer.status_code == 200
        return Form(self.browser, self.path, answer)

    @property
    def errors(self):
        return {name: " ".join(listed) for name, listed in self.page.context["form"].errors.items()}

    def offered(self, name):
        """What a button or an unticked box would send."""
        return re.search(f'name="{name}" value="([^"]*)"', self.page.text)[1]
