"""Notes what goes into a script, which decides how much of what comes out may be recorded in the audit log.

In the audit, the script's record has its code, and its calls follow under the same trace id with their `step` and
`line`. Code can change a value until no mask recognises it. So once a script has read a value that is masked only from
the record, the audit withholds the results and messages of the script and of its later calls. Their arguments keep the
values that stand in the code or unmasked in the data, such as ids, and the rest read `[masked]`.
"""

import re
from itertools import islice

from agentreach.core.builtin_names import READ
from agentreach.core.provenance import Provenance
from agentreach.redaction.withheld import texts_in
from agentreach.results import references
from agentreach.results.lineage import Lineage
from agentreach.scripts.script import Script

_MOST_PUBLIC = 50_000
_LONGEST_PUBLIC = 200
_QUOTED = re.compile(r"""(["'])(.*?)\1""")
_WORD = re.compile(r"-?\d+\.\d+|-?\w+")


def note_inputs(script: Script, provenance: Provenance, lineage: Lineage) -> None:
    """Looks at the answers that a script is about to get.

    If one has a value that is masked from the record, the script's `provenance` becomes withheld. The other values are
    added to `script.public`, unless they could be a back end's echo of something that the script computed.
    """
    if not script.public:
        words = [{"True": "true", "False": "false"}.get(word, word) for word in _WORD.findall(script.code)]
        script.public = {*words, *(text for _, text in _QUOTED.findall(script.code))}
    was_withheld = provenance.withheld
    for step in script.waiting():
        error = script.reports[step.id].error
        answer = error.message if error else script.results.get(step.id)
        masked = lineage.masked_copy(answer, provenance)
        provenance.withheld |= masked != answer
        is_stored = step.tool == READ or references.found_in(step.arguments)
        if not was_withheld or (not is_stored and texts_in(step.arguments) <= script.public):
            short = (text for text in texts_in(masked) if len(text) <= _LONGEST_PUBLIC)
            script.public.update(islice(short, max(_MOST_PUBLIC - len(script.public), 0)))
