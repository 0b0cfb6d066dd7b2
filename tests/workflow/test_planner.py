"""A plan through the workflow, and its form in a browser."""

import html
import json
import re

from multiome_bench.io.files import read_json

DESIGN = """
nested: true
replicates: 3
methods: [seurat_v5]
metrics: [transfer_f1, transfer_recall]
scRNA: {cells: 200}
snATAC: {cells: 200}
series:
  - {name: none, multiome: {cells: 0}}
  - {name: grid, multiome: {cells: [25, 100, 400], depth: [25%, 100%]}}
"""
FIRST_PRICES = {"budget": 500, "price_channel": 0, "price_rna_reads": 200, "price_atac_reads": 200}
SECOND_PRICES = {
    "budget": 1200,
    "price_channel": 700,
    "price_rna_reads": 350,
    "price_atac_reads": 500,
}
# Types values into the form, and reads the position of a line of equal cost before and after.
DRIVER = """<script>
(async () => {
  const form = document.querySelector("form.planner");
  const readLines = () => [...form.querySelectorAll(".mark-line path")]
    .map(path => path.getAttribute("d")).join();
  await (await form.querySelector(".plot").embedding).view.runAsync();
  const before = readLines();
  for (const [name, value] of Object.entries(VALUES)) {
    form.elements[name].value = value;
    form.elements[name].dispatchEvent(new Event("input", {bubbles: true}));
  }
  setTimeout(() => form.dataset.linesMoved = readLines() !== before, 1000);
})();
</script></body>"""


def read_orders(body):
    return [html.unescape(text) for text in re.findall(r"<output[^>]*>(.*?)</output>", body)]


def test_page_gives_the_order_of_a_rerun_that_repeats_only_the_report(
    checkout, render_page, tmp_path
):
    (tmp_path / "small_plan.yaml").write_text(DESIGN)

    def run_plan(prices, *arguments):
        options = [item for name, value in prices.items() for item in (f"--{name}", value)]
        run = checkout.run(
            "--simulate", "tiny", "--design", tmp_path / "small_plan.yaml", *options, *arguments
        )
        assert run.exit_status == 0, run.output
        records = read_json(run.output_directory / "recommendations.json")
        return run, next(record for record in records if record["question"] == "purchase")

    first_run, first_purchase = run_plan(FIRST_PRICES)
    second_run, second_purchase = run_plan(SECOND_PRICES, "-resume")
    third_run, third_purchase = run_plan(FIRST_PRICES, "-resume", "--objective", "transfer_recall")

    for run in (second_run, third_run):
        assert set(run.executed_tasks) == {"REPORT", "REGISTER_REPORTS"}
    assert (first_purchase["objective"], third_purchase["objective"]) == (
        "transfer_f1",
        "transfer_recall",
    )
    assert first_purchase["verdict"] == second_purchase["verdict"] == "buy"
    # The two orders differ in their cells or reads, and not only in their cost.
    first_order, second_order = (
        purchase["text"].partition("at a cost")[0] for purchase in (first_purchase, second_purchase)
    )
    assert first_order != second_order
    assert "RNA read pairs" in first_run.output

    page = first_run.output_directory / "report.html"
    order, *_ = read_orders(render_page(page))
    assert first_purchase["text"].startswith(order)

    values = {
        name.replace("price_rna_reads", "rna_cell_price").replace(
            "price_atac_reads", "atac_cell_price"
        ): value
        for name, value in SECOND_PRICES.items()
    }
    head, _, tail = page.read_text(encoding="utf-8").rpartition("</body>")
    (tmp_path / "driven.html").write_text(
        head + DRIVER.replace("VALUES", json.dumps(values)) + tail, encoding="utf-8"
    )
    body = render_page(tmp_path / "driven.html")
    order, _, doubled_order = read_orders(body)
    assert order.startswith("Sequence")
    assert second_purchase["text"].startswith(order)
    assert (
        f"{second_purchase['estimates']['twice_budget']['cells']:,} multiome cells" in doubled_order
    )
    assert 'data-lines-moved="true"' in body
