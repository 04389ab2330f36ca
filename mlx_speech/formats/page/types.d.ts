interface Span {
  start: number;
  end: number;
}

/** A cue, which may give a new neighbour the time after its last word has begun. */
interface Room extends Span {
  lastWord?: number;
}

/** These three are the JSON. Keys that are not named here are carried along. */
interface WordRecord extends Span {
  word: string;
  probability?: number;
  speaker?: string;
}
interface SegmentRecord extends Span {
  id?: number;
  text: string;
  words?: WordRecord[];
  speaker?: string;
  language?: string | null;
  cue?: boolean;
  paragraph?: boolean;
  style?: {
    format?: string;
    markup?: string;
    label?: string;
    joined?: boolean;
    place?: number;
    emphasis?: string;
    /** Its text in WebVTT, with the italics that were set in the page. */
    slanted?: string;
  };
  corrections?: [string, string][];
  tokens?: number[];
  token_logprobs?: unknown;
  timed_tokens?: unknown;
  alternatives?: unknown;
}
interface TranscriptRecord {
  text?: string;
  duration?: number;
  language?: string | null;
  segments: SegmentRecord[];
}

/** Characters of a text, from one offset up to another. */
interface Stretch {
  from: number;
  to: number;
}

/** A word as the transcript had it. Edits never change these. */
interface Original extends Span {
  text: string;
  /** The white space before it. */
  lead: string;
  segment: number;
  record?: WordRecord;
  italic?: boolean;
}

interface Source {
  transcript: TranscriptRecord;
  originals: Original[];
  /** For each segment, and then for the end, the index of its first original. */
  firsts: number[];
  paragraphs: Paragraph[];
}

/** Where an original still stands in a paragraph's text. */
interface Mark extends Stretch {
  origin: number;
}

/** Never changed, so that versions of the document share most of theirs. */
interface Paragraph {
  readonly speaker: string;
  readonly text: string;
  readonly marks: readonly Mark[];
  /** The originals whose time is this paragraph's, deleted ones included. */
  readonly first: number;
  readonly stop: number;
  /** Paragraphs that were joined to it. Split there, it is theirs again. */
  readonly swallowed?: readonly { first: number; speaker: string }[];
  /** A cue's, once someone has set them. */
  readonly times?: Partial<Span>;
  readonly italics?: readonly Stretch[];
}

/** A time, and the originals from `first` up to `stop` that it was taken from. */
interface Share extends Span {
  first: number;
  stop: number;
}

interface Word extends Stretch, Share {
  segment: number;
  /** Only if it is untouched. */
  original?: Original;
}

interface Position {
  paragraph: number;
  offset: number;
}
interface Extent {
  from: Position;
  to: Position;
}
interface Version {
  paragraphs: readonly Paragraph[];
  selection: Extent;
}

interface Rules {
  sentenceEnd: string;
  unspaced: string;
  pauses: [number, number];
  lengths: [number, number];
  lineWidth: number;
  hurriedRate: number;
}

/** The file on disk that `mlx-speech edit` saves to. */
interface ServedFile {
  id: string;
  name: string;
  version: string;
  formats: string[];
  hasRecording: boolean;
  /** This page on an earlier port, where the browser may have kept unsaved work. */
  detour: string | null;
}
interface PageData {
  title: string;
  audio: string | null;
  levels: number[];
  file: ServedFile | null;
}

/** A transcript as it was opened. */
interface Opened {
  title: string;
  json: string;
}
interface Draft {
  format: 1;
  /** The tab that wrote it. */
  writer?: string;
  /** The index of an unchanged paragraph, or the JSON of another. */
  paragraphs: (number | string)[];
  downloaded?: boolean;
  /** What the served file has taken, and what it may have. */
  base?: (number | string)[];
  sent?: (number | string)[];
}
