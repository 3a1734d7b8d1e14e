/** Draws a timeline, a row for each machine, in the terminal and as one self-contained page. */
import { type Activity, criticalPath, type machineCounts, type Row } from "../runtime/status/timeline.js";
import { DAY, formatDuration, HOUR, MINUTE, SECOND } from "../spec/duration.js";

export interface Picture {
  title: string;
  notes: string[];
  rows: Row[];
  machines: ReturnType<typeof machineCounts>;
  from: number;
  to: number;
}

const STYLES: Record<Activity, { glyph: string; colour: string }> = {
  booting: { glyph: "░", colour: "#2f7ed8" },
  draining: { glyph: "▒", colour: "#e8a013" },
  deleting: { glyph: "█", colour: "#c4453c" },
};
const COLUMNS = 60;
const TERMINAL_ROWS = 60;

const shareOf = ({ from, to }: Picture, time: number) =>
  Math.min(1, Math.max(0, (time - from) / Math.max(1, to - from)));

/** In the order in which work reached them. */
const zonesIn = (rows: Row[]) => [...Map.groupBy(rows, ({ zone = "" }) => zone)];

const ROUND_STEPS = [
  ...[1, 2, 5, 10, 15, 30].flatMap((count) => [count * SECOND, count * MINUTE]),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 30, 365].map((count) => count * DAY),
].sort((a, b) => a - b);

/** Round times from the start, at most this many apart from zero. */
function ticksOf({ from, to }: Picture, most: number): number[] {
  const step = ROUND_STEPS.find((it) => (to - from) / it <= most) ?? to - from;
  return Array.from({ length: Math.floor((to - from) / step) + 1 }, (_, index) => index * step);
}

const labelOf = (tick: number) => (tick ? formatDuration(tick) : "0");

export function drawText(picture: Picture): string {
  const rows = picture.rows.slice(0, TERMINAL_ROWS);
  const width = Math.max(...rows.map(({ name }) => name.length));
  const path = criticalPath(picture.rows, picture.to);
  const columnOf = (time: number) => Math.min(COLUMNS - 1, Math.floor(shareOf(picture, time) * COLUMNS));
  function lineOf({ name, spans }: Row) {
    const cells = Array<string>(COLUMNS).fill(" ");
    for (const { activity, from, to = picture.to } of spans) {
      const first = columnOf(from);
      cells.fill(STYLES[activity].glyph, first, Math.max(first + 1, Math.round(shareOf(picture, to) * COLUMNS)));
    }
    return `${name.padEnd(width)} │${cells.join("")}│${spans.some((span) => path.has(span)) ? " ◆" : ""}`;
  }
  const axis = ticksOf(picture, 6).reduce(
    (line, tick) => line.padEnd(columnOf(picture.from + tick)) + labelOf(tick),
    "",
  );
  const legend = Object.entries(STYLES).map(([activity, { glyph }]) => `${glyph} ${activity}`);
  const hidden = picture.rows.length - rows.length;
  return [
    `${" ".repeat(width)}  ${axis}`,
    ...zonesIn(rows).flatMap(([zone, inZone]) => [...(zone ? [zone] : []), ...inZone.map(lineOf)]),
    ...(hidden ? [`and ${hidden} more, which --html shows`] : []),
    `${" ".repeat(width)}  ${[...legend, "◆ sets the pace"].join("   ")}`,
  ].join("\n");
}

const escaped = (text: string) => text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);

const [ON_PATH, OFF_PATH] = ['stroke="#111" stroke-width="1.5"', 'fill-opacity="0.55"'];
const [ROW, CHART, PLOT, MARGIN] = [16, 110, 720, 40];

export function drawSvg(picture: Picture): string {
  const { rows, machines, from, to } = picture;
  const left = 7 * Math.max(10, ...rows.flatMap(({ name, zone = "" }) => [name.length, zone.length])) + 16;
  const top = CHART + 80;
  const lines = zonesIn(rows).flatMap(([zone, inZone]) => (zone ? [zone, ...inZone] : inZone));
  const height = top + lines.length * ROW + 10;
  const path = criticalPath(rows, to);
  const x = (time: number) => (left + shareOf(picture, time) * PLOT).toFixed(1);
  const text = (at: number | string, y: number, anchor: string, content: string) =>
    `<text x="${at}" y="${y}" text-anchor="${anchor}">${escaped(content)}</text>`;

  const counts = machines.map(({ count }) => count);
  const [least, most] = [Math.min(...counts), Math.max(...counts)];
  const y = (count: number) => Math.round(CHART + 10 - ((count - least) / Math.max(1, most - least)) * (CHART - 20));
  const steps = machines
    // A machine that takes another's place at once would show as a spike with no width.
    .filter(({ at }, index) => !index || x(at) !== x(machines[index + 1]?.at ?? NaN))
    .map(({ at, count }, index) => (index ? `H${x(at)}V${y(count)}` : `M${left} ${y(count)}`));
  const ticks = ticksOf(picture, 8).map((tick) => {
    const at = x(from + tick);
    return `<path d="M${at} 22V${CHART + 18}M${at} ${top - 8}V${height}" stroke="#d8d8d8"/>${text(at, CHART + 36, "middle", labelOf(tick))}`;
  });
  const keys = [
    ...Object.entries(STYLES).map(([activity, { colour }]) => [activity, `fill="${colour}" ${OFF_PATH}`] as const),
    ["sets the pace", `fill="#fff" ${ON_PATH}`] as const,
  ];
  const legend = keys.map(
    ([meaning, paint], index) =>
      `<rect x="${left + index * 110}" y="${top - 28}" width="12" height="12" ${paint}/>${text(left + index * 110 + 17, top - 18, "start", meaning)}`,
  );
  const bars = lines.map((line, index) => {
    const level = top + index * ROW;
    if (typeof line === "string")
      return `<path d="M0 ${level - 2}H${left + PLOT}" stroke="#999"/><g font-weight="bold">${text(4, level + ROW - 6, "start", line)}</g>`;
    const boxes = line.spans.map((span) => {
      const { activity, from, to: end = to } = span;
      const width = Math.max(1.5, Number(x(end)) - Number(x(from))).toFixed(1);
      const hint = escaped(`${line.name}: ${activity} for ${formatDuration(end - from)}`);
      const paint = `fill="${STYLES[activity].colour}" ${path.has(span) ? ON_PATH : OFF_PATH}`;
      return `<rect x="${x(from)}" y="${level}" width="${width}" height="${ROW - 4}" ${paint}><title>${hint}</title></rect>`;
    });
    return text(left - 8, level + ROW - 6, "end", line.name) + boxes.join("");
  });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${left + PLOT + MARGIN} ${height}" font-family="monospace" font-size="11" fill="#222" role="img">`,
    `<title>${escaped(picture.title)}</title><rect width="100%" height="100%" fill="#fff"/>`,
    ...ticks,
    text(left, 14, "start", "Machines"),
    ...[...new Set([least, most])].map((count) => text(left - 8, y(count) + 4, "end", String(count))),
    `<path d="${steps.join("")}H${left + PLOT}" fill="none" stroke="#222" stroke-width="1.5"/>`,
    ...legend,
    ...bars,
    "</svg>",
  ].join("\n");
}

/** A line that the terminal indents keeps its indent when it wraps. */
const paragraph = (line: string) =>
  `<p style="margin: 0.4rem 0 0.4rem ${line.startsWith(" ") ? "1.5rem" : "0"}">${escaped(line.trim())}</p>`;

export const drawPage = (picture: Picture) => `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>${escaped(picture.title)}</title>
<body style="font-family: system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem">
<h1>${escaped(picture.title)}</h1>
${picture.notes.map(paragraph).join("\n")}
${drawSvg(picture)}
</html>
`;
