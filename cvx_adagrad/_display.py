"""Text and HTML reprs from one list of fields."""

from html import escape


class Described:
    """A mixin that builds the text and HTML reprs from `_fields`."""

    def _fields(self) -> dict[str, str]:
        """Names and values as plain text, cheap to compute. The HTML repr escapes them."""
        raise NotImplementedError

    def __repr__(self) -> str:
        fields = self._fields()
        width = max(map(len, fields), default=0)
        lines = [f"  {name:<{width}}  {value}" for name, value in fields.items()]
        return "\n".join([type(self).__name__, *lines])

    def _repr_html_(self) -> str:
        left = 'style="text-align: left"'
        rows = "".join(
            f"<tr><th {left}>{escape(name)}</th><td {left}><code>{escape(value)}</code></td></tr>"
            for name, value in self._fields().items()
        )
        title = f'<tr><th colspan="2" {left}>{escape(type(self).__name__)}</th></tr>'
        return f"<table>{title}{rows}</table>"
