import pytest

from tests.dataset_fixtures import *  # noqa: F403

EXPORT_FORMATS = {
    "plain": lambda text: text,
    "bom_and_crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "semicolons": lambda text: text.replace(",", ";") + ";\n\n",
    "tabs": lambda text: text.replace(",", "\t"),
    "padding": lambda text: "\n" + text.replace(",", " , ").replace("\n", ",,\n"),
    "title_case": lambda text: text.partition("\n")[0].title() + "\n" + text.partition("\n")[2],
    "sep_line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "title_rows": lambda text: "Pilot study\nExported on,Monday\n\n" + text.replace(" ", "\xa0"),
}


@pytest.fixture(params=EXPORT_FORMATS)
def export_table(request):
    """Convert CSV text to each of the forms in which spreadsheets export it."""
    return EXPORT_FORMATS[request.param]
