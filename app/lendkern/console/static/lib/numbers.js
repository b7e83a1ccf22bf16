// Typed numbers. Either decimal mark is understood, whatever the browser's language; a number is
// shown as it was read, or refused beside its field.

import { fill, h, newId } from "./dom.js";
import { asTyped, Typed } from "./drafts.js";

/** Why a text cannot be read. */
export class Unreadable extends Error {}

const grouped = (mark, groups) =>
  new RegExp(
    String.raw`^([+-]?)(\d*|[1-9]\d{0,2}([${groups}])\d{3}(?:\3\d{3})*)(?:[${mark}](\d*))?(e[+-]?\d{1,3})?$`,
    "i",
  );
const CONVENTIONS = [grouped(".", ",' "), grouped(",", ".' ")];

/** What a text means with a decimal point and with a decimal comma: none, one or two numbers. */
function meanings(text) {
  const tidy = text.trim().replace(/[−–]/g, "-").replace(/\s/g, " ").replaceAll("’", "'");
  const readings = CONVENTIONS.map((pattern) => {
    const [, sign, whole, , part = "", power = ""] = pattern.exec(tidy) ?? [];
    return whole || part ? Number(`${sign}0${whole.replace(/\D/g, "")}.${part}${power}`) : NaN;
  });
  return [...new Set(readings.filter(Number.isFinite))].sort((a, b) => Math.abs(a) - Math.abs(b));
}

/** A text that reads back as this number alone: 1.234 is written 1.2340. */
export const numberText = (number) => `${number}${meanings(`${number}`).length > 1 ? "0" : ""}`;

/** Of two meanings, one that is beyond `min` or `max` is not meant. */
export function readNumber(text, { min = -Infinity, max = Infinity, whole = false } = {}) {
  const readings = meanings(text);
  if (!readings.length)
    throw new Unreadable(`“${text.trim()}” is not a number. Write it in digits.`);
  const [number, other] = readings.filter((reading) => reading >= min && reading <= max);
  if (number === undefined) {
    throw new Unreadable(readings[0] < min ? `The least is ${min}.` : `The most is ${max}.`);
  }
  if (other !== undefined) {
    const choice = `${other} or ${numberText(number)}`;
    throw new Unreadable(`“${text.trim()}” is ambiguous. Write ${choice}.`);
  }
  if (whole && !Number.isInteger(number)) throw new Unreadable("This needs a whole number.");
  return number;
}

/** Numbers with “, ”, “;” or spaces between them. `noun` is what one of them is called. */
export function readNumbers(text, noun) {
  function read(piece) {
    const parts = piece.split(/[\s,]+/).filter(Boolean);
    const [asOne] = meanings(piece).slice(-1);
    if (parts.length > 1 && asOne !== undefined) {
      const choice = `${numberText(asOne)} or ${parts.join(", ")}`;
      throw new Unreadable(`Is “${piece}” one ${noun} or ${parts.length}? Write ${choice}.`);
    }
    return /\s/.test(piece)
      ? piece.split(/\s+/).flatMap(read)
      : parts.map((part) => readNumber(part));
  }
  return text.split(/;|,(?=\s|$)|[,\s](?=[-−])/).flatMap((piece) => read(piece.trim()));
}

/**
 * Give a control a `read()`, which is `parse` of its text, or undefined while that is refused; and
 * a `remark`, which `field` shows under it. `tell(value, text)` says how the text was read.
 * `typed()` is what to put in a draft or a request, and is undefined while the control is empty.
 */
export function withParser(control, parse, tell) {
  const remark = h("p", { id: newId(), "aria-live": "polite" });
  function read() {
    let [value, fault] = [undefined, ""];
    try {
      value = parse(control.value);
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
      fault = error.message;
    }
    fault ||= control.objection?.(value) || "";
    const said = fault || (value !== undefined && tell(value, control.value.trim())) || "";
    control.setCustomValidity(fault);
    control.ariaInvalid = fault ? "true" : null;
    remark.className = fault ? "remark fault" : "remark hint";
    if (remark.textContent !== said) fill(remark, said || null);
    return value;
  }
  control.addEventListener("input", read);
  control.setAttribute("aria-describedby", remark.id);
  read();
  const typed = () => (control.value.trim() ? new Typed(control.value, read()) : undefined);
  return Object.assign(control, { read, typed, remark });
}

/**
 * The console's one field for a number. `read()` is undefined while it is empty or refused, and
 * `objection(number)`, if it is set, may give a further cause for refusal.
 */
export function numberInput({ value, min, max, step, ...attributes } = {}) {
  const limits = { min: min ?? undefined, max: max ?? undefined, whole: step === 1 };
  const control = withParser(
    h("input", { autocomplete: "off", inputmode: min >= 0 && "decimal", ...attributes }),
    (text) => (text.trim() ? readNumber(text, limits) : undefined),
    (number, text) => ![`${number}`, numberText(number)].includes(text) && `Read as ${number}`,
  );
  control.write = (given) => {
    const isPlain = typeof given !== "number" || max < 1000;
    control.value = asTyped(given, isPlain ? (value) => value ?? "" : numberText);
    control.read();
  };
  control.write(value);
  return Object.defineProperty(control, "valueAsNumber", { get: () => control.read() ?? NaN });
}

/** A share, typed in percent. One that nobody touches keeps every digit. */
export function percentInput(share, digits = 12) {
  const control = numberInput({ min: 0, max: 100, required: true });
  let written;
  control.writeShare = (given) => {
    const isShare = typeof given === "number";
    control.write(isShare ? Number((given * 100).toPrecision(digits)) : given);
    written = { share: isShare ? given : given?.value, text: control.value };
  };
  control.share = () => {
    if (control.value === written.text) return written.share;
    const percent = control.read();
    return percent === undefined ? undefined : Number((percent / 100).toPrecision(12));
  };
  control.typed = () => new Typed(control.value, control.share());
  control.writeShare(share);
  return control;
}
