// Kafka records, each a line that opens to show all of it.
import type { ComponentChildren } from "preact";
import { useMemo, useState } from "preact/hooks";
import { count, exactTime, size } from "../../lib/format";
import { parseExact } from "../../lib/json";
import { Code } from "../../ui/code";
import { Icon } from "../../ui/icon";
import type { Bytes, KafkaRecord } from "./follow";

const LINE_CHARACTERS = 300;
const TOKEN = /("(?:[^"\\]|\\.)*"(?:\s*:)?|-?\d[\d.eE+-]*|true|false|null)/;

/** The date that goes without saying. */
const today = () => exactTime(Date.now()).slice(0, 11);

export function textOf(bytes: Bytes) {
  if (bytes === null || typeof bytes === "string") return bytes ?? "";
  const start = Uint8Array.from(atob(bytes.base64.slice(0, 8)), (letter) => letter.charCodeAt(0));
  const length = size(Math.floor((bytes.base64.replace(/=+$/, "").length * 3) / 4));
  const isFramed = start.length > 4 && start[0] === 0;
  return isFramed ? `${length} in schema ${new DataView(start.buffer).getUint32(1)}` : `${length} of binary`;
}

function inFull(bytes: Bytes) {
  if (typeof bytes !== "string") return bytes ? `base64: ${bytes.base64}` : "null";
  try {
    return JSON.stringify(parseExact(bytes), null, 2);
  } catch {
    return bytes;
  }
}

function Line({ bytes }: { bytes: Bytes }) {
  return useMemo(() => {
    if (typeof bytes !== "string") return <em class="muted">{bytes ? textOf(bytes) : "null"}</em>;
    const line = bytes.slice(0, LINE_CHARACTERS);
    if (!line.startsWith("{")) return <>{line}</>;
    const look = (token: string) =>
      token.endsWith(":") ? "member" : token.startsWith('"') ? "text" : "literal";
    return (
      <>
        {line.split(TOKEN).map((part, index) =>
          index % 2 ? (
            <span key={index} class={look(part)}>
              {part}
            </span>
          ) : (
            part
          ),
        )}
      </>
    );
  }, [bytes]);
}

interface RecordsProps {
  records: KafkaRecord[];
  /** A column before the value, in place of the key. */
  label?: [string, (record: KafkaRecord) => ComponentChildren];
  /** More to show of an open record. */
  more?: (record: KafkaRecord) => ComponentChildren;
  onOpen?: () => void;
}

function Row({ record, label, more, onOpen }: Omit<RecordsProps, "records"> & { record: KafkaRecord }) {
  const [isOpen, setOpen] = useState(false);
  const toggle = () => {
    if (!isOpen) onOpen?.();
    setOpen(!isOpen);
  };
  return (
    <li>
      <button type="button" class="record" aria-expanded={isOpen} onClick={toggle}>
        <Icon name="next" />
        <span class="muted">{exactTime(record.timestamp_ms).replace(today(), "")}</span>
        <span>
          <span class="muted">{record.partition} : </span>
          {count(record.offset)}
        </span>
        {label && <span>{label[1](record)}</span>}
        <span>
          <Line bytes={record.value} />
        </span>
      </button>
      {isOpen && (
        <div class="record-detail">
          {more?.(record)}
          <Code>{inFull(record.value)}</Code>
          <dl>
            {[{ key: "Key", value: record.key }, ...record.headers].map(({ key, value }, index) => (
              <div key={index}>
                <dt>{textOf(key)}</dt>
                <dd>{typeof value === "string" ? value : inFull(value)}</dd>
              </div>
            ))}
          </dl>
        </div>
      )}
    </li>
  );
}

export function Records({ records, ...rest }: RecordsProps) {
  const isAllToday = records.every(({ timestamp_ms }) => exactTime(timestamp_ms).startsWith(today()));
  const hasKeys = records.some(({ key }) => key !== null);
  const label: RecordsProps["label"] =
    rest.label ?? (hasKeys ? ["Key", ({ key }) => <Line bytes={key} />] : undefined);
  return (
    <div
      class="records"
      style={{ "--columns": `16px ${isAllToday ? 92 : 174}px 124px ${label ? "130px" : ""} minmax(0, 1fr)` }}
    >
      <div class="record heading" aria-hidden="true">
        <span />
        <span>Time, UTC</span>
        <span>Partition : offset</span>
        {label && <span>{label[0]}</span>}
        <span>Value</span>
      </div>
      <ul>
        {records.map((record) => (
          <Row key={`${record.partition}:${record.offset}`} {...rest} label={label} record={record} />
        ))}
      </ul>
    </div>
  );
}
