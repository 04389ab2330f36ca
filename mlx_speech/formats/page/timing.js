// When each cue shows: as it came, as someone has set it, or wherever there is room for a new one.
import { rounded, rules } from "./tokens.js";

const NEW_CUE_SECONDS = 1;
const BRIEFEST_NEW_SECONDS = 0.3;
const BRIEFEST_SECONDS = 0.01;
const WIDE = /[\u1100-\u115f\u2e80-\ud7a3\uf900-\ufaff\uff00-\uff60]/g;

/**
 * @param {readonly Paragraph[]} paragraphs @param {(Room | undefined)[]} natural none for an empty one
 * @param {number} seconds the recording's length, if that is all that there is to go by
 */
export function fitted(paragraphs, natural, seconds) {
  const spans = natural.map((span, n) => span && { ...span, ...paragraphs[n].times });
  const shown = [...spans.keys()].filter((n) => spans[n]);
  /** @param {number} n */
  const floats = (n) => paragraphs[n]?.first === paragraphs[n]?.stop && !paragraphs[n].times;
  for (let at = 0; at < shown.length; at++) {
    let stop = at;
    while (stop < shown.length && floats(shown[stop])) stop++;
    const run = shown.slice(at, stop).flatMap((n) => spans[n] ?? []);
    if (run.length) place(run, spans[shown[at - 1]], spans[shown[stop]], seconds);
    at = stop;
  }
  return spans.map((span) => span && { start: span.start, end: Math.max(span.start, span.end) });
}

/** With no pause for them, they take time from a neighbour. @param {Span[]} run @param {Room | undefined} before @param {Span | undefined} after @param {number} seconds */
function place(run, before, after, seconds) {
  const wanted = (!(before || after) && seconds) || run.length * NEW_CUE_SECONDS;
  let low = before?.end ?? 0;
  // ASS lists its lines in any order.
  let high = after && after.start >= (before?.start ?? 0) ? after.start : Number.POSITIVE_INFINITY;
  if (high - low >= run.length * BRIEFEST_NEW_SECONDS) {
    if (after && run[0].start > low && high === after.start) low = Math.max(low, high - wanted);
    high = Math.min(high, low + wanted);
  } else if (before) {
    high = high > before.start ? high : low;
    const earliest = Math.max((before.start + high) / 2, Math.min(before.lastWord ?? 0, high));
    low = before.end = rounded(Math.max(earliest, high - wanted));
  } else if (after) {
    high = after.start = rounded(Math.min((after.start + after.end) / 2, low + wanted));
  }
  for (const [n, span] of run.entries()) {
    [span.start, span.end] = [n, n + 1].map((m) => rounded(low + ((high - low) * m) / run.length));
  }
}

/** A time within one span, at its place in another. @param {number} time @param {Span} from @param {Span} to */
export function carried(time, from, to) {
  const shift = to.start - from.start;
  const isShifted = Math.abs(to.end - from.end - shift) < 0.002;
  return rounded(Math.max(to.start, Math.min(isShifted ? time + shift : time, to.end)));
}

/** An edge stops short of the other. @param {Span} span @param {"start" | "end"} edge @param {number} time */
export function withEdge({ start, end }, edge, time) {
  return edge === "start"
    ? { start: rounded(Math.max(0, Math.min(time, end - BRIEFEST_SECONDS))), end }
    : { start, end: rounded(Math.max(time, start + BRIEFEST_SECONDS)) };
}

/** @param {string} text @param {Span} span @param {Span | undefined} next */
export function warningsOf(text, span, next) {
  const lines = text.trim().split("\n");
  const widths = lines.map(
    (line) =>
      line
        .trim()
        .replace(/\p{M}|\p{Cf}/gu, "")
        .replace(WIDE, "  ").length,
  );
  const rate = widths.reduce((a, b) => a + b) / (span.end - span.start);
  // Two voices of one cue have the same times.
  const apart = next && (next.start !== span.start || next.end !== span.end);
  return [
    apart && next.start < span.end && next.end > span.start && "Overlaps the next",
    Math.max(...widths) > rules.lineWidth && "Line too long",
    rate > rules.hurriedRate && "Too fast to read",
  ].filter((each) => typeof each === "string");
}
