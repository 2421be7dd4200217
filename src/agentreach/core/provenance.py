"""Provenance: which tools' results some data was made from, so that their masks and grants still hold for it."""

from typing import Self

from msgspec import Struct, field

from agentreach.core.file import File


class Provenance(Struct, omit_defaults=True):
    """What a call or a stored result was made from. It holds masked values, so it is only ever stored sealed.

    Attributes:
        tools: Each tool whose result went in, with the mask rules that hid values from the model at that time.
        granted: Those of the tools that the caller must still be granted in order to read the data.
        derived: Whether the data is anything but one tool's own result. Its fields may then have been renamed, so a
            mask that is added later cannot be applied to it.
        private: The values in it that are masked from the record, but no longer stand under the masked name.
        fields: The names that those values stand under now.
        seen: The values masked from the record that the calls beneath a call returned, and that it may pass on.
        withheld: Whether a script may have computed the data from values that are masked from the record. No mask
            could recognise what it made of them, so the record leaves the data out.
        public: The keys and values in a withheld call's arguments that the record may show all the same.
        file: The download that a stored result was read from. It does not pass to what is made from the result.
        base64_fields: The fields of a stored result that its tool declares as base64.
        is_json_text: Whether a stored result is JSON text that the model was shown as data, since it holds base64.
    """

    tools: dict[str, list[str]] = field(default_factory=dict)
    granted: set[str] = field(default_factory=set)
    derived: bool = False
    private: set[str] = field(default_factory=set)
    fields: set[str] = field(default_factory=set)
    seen: set[str] = field(default_factory=set)
    withheld: bool = False
    public: set[str] = field(default_factory=set)
    file: File | None = None
    base64_fields: frozenset[str] = frozenset()
    is_json_text: bool = False

    def absorb(self, other: Self, *, grants: bool) -> None:
        """Notes that data with the provenance `other` went in.

        Args:
            other: The provenance of that data.
            grants: Whether the grants that `other` needs are needed here too. They are not for a tool's arguments,
                since what the tool returns is its own.
        """
        for tool, rules in other.tools.items():
            self.tools[tool] = [rule for rule in self.tools.get(tool, rules) if rule in rules] if rules else []
        # Other threads may be reading these sets, so they are replaced and never changed.
        self.granted = self.granted | other.granted if grants else self.granted
        self.derived = True
        if other.private or other.fields:
            self.private, self.fields = self.private | other.private, self.fields | other.fields
        if other.withheld:
            self.withheld, self.public = True, self.public | other.public
