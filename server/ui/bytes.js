// Bodies, keys and headers as text to show. The API gives a field as NAME if its bytes are UTF-8, and
// otherwise as NAME_base64.

const HEX_COLUMNS = 16;
const DEEPEST_INDENT = 16;
// Control codes other than line ends and tabs, and the marks that reorder or hide text.
const UNPRINTABLE = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\ufeff]/g;
const JSON_TOKEN = /"(?:[^"\\]|\\.)*"|\[\s*\]|\{\s*\}|[[\]{},:]|[^\s"[\]{},:]+/g;

const hex = (number, digits) => number.toString(16).padStart(digits, "0");

function escaped(character) {
  const code = character.charCodeAt(0);
  return code <= 0xff ? `\\x${hex(code, 2)}` : `\\u${hex(code, 4)}`;
}

export const printable = (text) => text.replace(UNPRINTABLE, escaped);
// `binary` has a character for each byte, as atob gives it.
const printableBinary = (binary) => printable(binary).replace(/[\xa0-\xff]/g, escaped);

export const isBinary = (object, name) => `${name}_base64` in object;

// The field's first `most` characters, or bytes if it is binary.
export function textOf(object, name, most = Infinity) {
  if (!isBinary(object, name)) return printable((object[name] ?? "").slice(0, most).toWellFormed());
  return printableBinary(atob(object[`${name}_base64`].slice(0, 4 * Math.ceil(most / 3))).slice(0, most));
}

export function bytesOf(object, name) {
  if (!isBinary(object, name)) return new TextEncoder().encode(object[name]);
  const binary = atob(object[`${name}_base64`]);
  return new Uint8Array(binary.length).map((_, i) => binary.charCodeAt(i));
}

export function headersOf({ headers, headers_base64: pairs = [] }) {
  const decoded = (base64) => {
    try {
      return printable(new TextDecoder("utf-8", { fatal: true }).decode(bytesOf({ _base64: base64 }, "")));
    } catch {
      return printableBinary(atob(base64));
    }
  };
  return [...Object.entries(headers).map((pair) => pair.map(printable)), ...pairs.map((pair) => pair.map(decoded))];
}

// The condition that selects the messages with this one's key.
export const keyOf = ({ key, key_base64 }) => (key_base64 ? { key_base64 } : { key });

export function hexDump(bytes) {
  const digits = Array.from({ length: 256 }, (_, byte) => hex(byte, 2));
  const lines = [];
  for (let at = 0; at < bytes.length; at += HEX_COLUMNS) {
    const row = [...bytes.subarray(at, at + HEX_COLUMNS)];
    const codes = row.map((byte) => digits[byte]).join(" ");
    const letters = String.fromCharCode(...row).replace(/[^ -~]/g, ".");
    lines.push(`${hex(at, 6)}  ${codes.padEnd(3 * HEX_COLUMNS)} ${letters}`);
  }
  return lines.join("\n");
}

// A JSON object or array with indentation, or null for any other text. The tokens are kept as they
// were written, because JSON.stringify would round long numbers and drop repeated names.
export function indentedJson(text) {
  try {
    if (!(JSON.parse(text) instanceof Object)) return null;
  } catch {
    return null;
  }
  let depth = 0;
  const newLine = (change) => `\n${"  ".repeat(Math.min((depth += change), DEEPEST_INDENT))}`;
  const laidOut = (token) => {
    if (token === "{" || token === "[") return token + newLine(1);
    if (token === "}" || token === "]") return newLine(-1) + token;
    if (token === ",") return token + newLine(0);
    return token === ":" ? ": " : token;
  };
  return printable(text.match(JSON_TOKEN).map(laidOut).join(""));
}
