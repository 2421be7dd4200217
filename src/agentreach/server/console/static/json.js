// JSON that a person can trust: no number is rounded, and no character is hidden.

const UNSEEN = /[\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u007f-\u009f]/gu;

/** A number that a double would change is kept as written, and is written back so. */
export const parse = (text) =>
  JSON.parse(text, (_, value, context) => (rounded(value, context?.source) ? JSON.rawJSON(context.source) : value));

const rounded = (value, source) =>
  typeof value === "number" &&
  source?.length > 15 &&
  source !== String(value) &&
  digits(source) !== digits(String(value));

const digits = (number) => number.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");

export const pretty = (value) => visible(JSON.stringify(value ?? null, null, 2));
export const visible = (text) => text.replace(UNSEEN, escaped);

const escaped = (character) =>
  character
    .split("")
    .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
    .join("");
