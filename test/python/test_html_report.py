"""The page that `--html-report` writes. It is also well-formed XML."""

import json
import os
import re
from xml.etree import ElementTree as ET

from tools import BUILD, ROOT, RUNNER, run

SVG = "{http://www.w3.org/2000/svg}"
MATMUL = ROOT / "examples/matmul.mlir"


def page(folder, *arguments):
    done = run(RUNNER, *arguments, "--html-report=page.html", cwd=folder)
    return ET.parse(folder / "page.html").getroot(), done


def text_of(element):
    return "".join(element.itertext())


def charts(root, name):
    return [chart for chart in root.iter(f"{SVG}svg") if name in chart.get("aria-label")]


def test_page_shows_what_explain_does(tmp_path):
    plugin = f"--load-plugin={BUILD}/lib/HoistMonotone.so"
    root, done = page(tmp_path, ROOT / "examples/max_of_tanh.mlir", plugin, "--budget=0", "--explain")
    kernels = done.stdout.split("\n\n")[1:]
    assert "=> tanh(max[j](arg0[i, j]))" in done.stdout
    shown = [text_of(section).replace("Derivation", "derivation").split() for section in root.iter("section")]
    assert shown == [kernel.split() for kernel in kernels]

    [limits] = charts(root, "hardware limit")
    shares = re.findall(r"(\d+)% of the (\w+) limit", done.stdout)
    assert re.findall(r"(\d+)% of (\w+)", text_of(limits)) == shares
    widths = [float(bar.get("width")) for bar in limits.iter(f"{SVG}rect")]
    for (percent, _), whole, filled in zip(shares, widths[2::4], widths[3::4], strict=True):
        assert abs(100 * filled / whole - min(int(percent), 100)) < 0.6


def test_search_history(tmp_path):
    root, done = page(tmp_path, MATMUL, "--budget=1", "--report=r.json")
    assert done.stdout == ""
    measured = json.loads((tmp_path / "r.json").read_text())["candidates_measured"]
    assert f"{measured} measured, 0 rejected" in text_of(root)
    [history] = charts(root, "search time")
    points = list(history.iter(f"{SVG}circle"))
    assert text_of(points[0]).startswith("candidate 0: ")
    across = [float(point.get("cx")) for point in points]
    assert across == sorted(across)
    assert all(0 < float(point.get("cy")) < float(history.get("height")) for point in points)

    root, _ = page(tmp_path, MATMUL, "--budget=0")
    assert not charts(root, "search time")
    assert "Not searched in this run, with a schedule from the cache. The winner takes" in text_of(root)


def test_absent_processor(tmp_path):
    root, done = page(tmp_path, MATMUL, "--budget=0", "--emit=asm", "--target=cpu:aarch64")
    assert "ms as modelled" in text_of(root)
    assert done.stderr == ""


def test_users_text_stays_text(tmp_path):
    markup = "<script>alert('&amp;')<img src=x>"
    scheduled = run(RUNNER, MATMUL, "--budget=0", "--emit=mlir").stdout
    step = f'{{rule = "rule{markup}", before = "before{markup}\\01\\FF", after = 1, where = ["where{markup}", 2]}}'
    for old, new in [
        ("@main", f'@"function{markup}"'),
        ("@region0", f'@"region{markup}"'),
        ("linalg.matmul", f"source{markup}"),
        ("rules = [", f'derivation = [{step}], rules = ["used{markup}", '),
    ]:
        scheduled = scheduled.replace(old, new)
    file = tmp_path / os.fsdecode(f"file{markup}".encode() + b"\xff.mlir")
    file.write_text(scheduled)

    root, _ = page(tmp_path, file, "--budget=0", "-o", "out.mlir")
    for place in ("file", "function", "region", "source", "used", "rule", "before", "where"):
        assert place + markup in text_of(root)
    assert not {"script", "img", "link"} & {element.tag for element in root.iter()}
    links = [element.get(name) for element in root.iter() for name in ("href", "src") if element.get(name)]
    assert links == ["#kernel0"]


def test_location_names_stay_text(tmp_path):
    (tmp_path / "named.mlir").write_text("""func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
      %y = luminal.sin %x : tensor<8xf32> loc("</td><b>&")
      return %y : tensor<8xf32>
    }""")
    root, _ = page(tmp_path, "named.mlir", "--budget=0")
    assert "</td><b>&" in [cell.text for cell in root.iter("td")]
