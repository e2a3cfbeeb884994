"""A plugin for `asv publish`. The pages open on the GPU, with each legend beside its curves."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from asv.publishing import OutputPublisher

from .recorded import Recorded

_STYLE = """
#main-graph { width: calc(100% - 300px) !important; }
#main-graph .legend > div { display: none; }
#main-graph .legend > table { left: 100% !important; right: auto !important; width: 290px; }
"""
# A page that has just been opened gets the machine. After that, the choice is the reader's.
_SCRIPT = """
let lastPage;
function openOnTheGpu() {
  const [page, query] = location.hash.slice(1).split("?");
  const usual = page.startsWith("gpu.") ? %s : page === "/summarylist" && %s;
  if (usual && !query && page !== lastPage) history.replaceState(null, "", `#${page}?${usual}`);
  lastPage = page;
}
addEventListener("hashchange", openOnTheGpu);
openOnTheGpu();
"""


class OnTheGpu(OutputPublisher):  # type: ignore[misc]
    name = "on_the_gpu"

    @classmethod
    def publish(cls, conf: Any, *_: Any) -> None:
        facts = Recorded().facts  # the list needs the libraries' versions too
        queries = urlencode({"machine": facts["machine"]}), urlencode(facts)
        script = _SCRIPT % tuple(map(json.dumps, queries))
        additions = f"<script>{script}</script><style>{_STYLE}</style></head>"
        page = Path(conf.html_dir, "index.html")
        page.write_text(page.read_text("utf-8").replace("</head>", additions, 1), "utf-8")
