import { useState } from "preact/hooks";
import { tableName } from "../../lib/quote";
import { link } from "../../lib/route";
import { State } from "../../ui/badge";
import { Filter, matcher, Segments } from "../../ui/controls";
import { Icon } from "../../ui/icon";
import { Card } from "../../ui/layout";
import { Empty, Notice, Skeleton } from "../../ui/states";
import { openQuery } from "../sql/draft";
import { type KafkaRecord, KEPT_MAX, useTail } from "./follow";
import { Records, textOf } from "./records";
import type { TabProps } from "./tab";

function AsRow({ topic, record }: { topic: string; record: KafkaRecord }) {
  const place = `_kafka.partition = ${record.partition} AND _kafka."offset" = ${record.offset}`;
  return (
    <button type="button" onClick={() => openQuery(`SELECT *\nFROM ${tableName(topic)}\nWHERE ${place}`)}>
      Show as a row
    </button>
  );
}

export function TailTab({ table }: TabProps) {
  // The records of a followed database are in a form of the node's own.
  const isCopy = Boolean(table.settings["tarn.cdc"]?.value);
  const [topic, setTopic] = useState((isCopy && table.changelog) || table.name);
  const [isPaused, setPaused] = useState(false);
  const [filter, setFilter] = useState("");
  const { records, skips, error } = useTail(topic, isPaused);
  const matches = matcher(filter);
  const shown = records?.filter(({ key, value }) => !filter || matches(`${textOf(key)} ${textOf(value)}`));
  // A changelog comes with its first change.
  const isAwaited = error?.status === 404;

  const choose = (chosen: string) => {
    setTopic(chosen);
    setPaused(false);
  };
  const controls = (
    <>
      {table.changelog && !isCopy && (
        <Segments
          label="Topic"
          value={topic}
          set={choose}
          options={[
            [table.name, "Records"],
            [table.changelog, "Changes"],
          ]}
        />
      )}
      <Filter label="Filter these records" value={filter} set={setFilter} />
      <button type="button" onClick={() => setPaused(!isPaused)}>
        <Icon name={isPaused ? "play" : "pause"} />
        {isPaused ? "Resume" : "Pause"}
      </button>
    </>
  );
  const note = (
    <>
      <State is={isPaused ? "paused" : "live"} /> {skips && "More arrive than can be shown."}
    </>
  );
  return (
    <Card title={topic === table.name ? "Newest records" : "Newest changes"} note={note} actions={controls}>
      {!isAwaited && <Notice of={error} />}
      {isAwaited || records?.length === 0 ? (
        <Empty icon="stream" title={topic === table.name ? "Waiting for records" : "Waiting for changes"}>
          They show here as they arrive.{" "}
          {!isCopy && <a href={link("tables", table.name, "connect")}>Connect a producer</a>}
        </Empty>
      ) : shown?.length === 0 ? (
        <Empty icon="search" title={`None of the newest ${KEPT_MAX} matches`}>
          A query searches them all.
        </Empty>
      ) : shown ? (
        <Records
          records={shown}
          onOpen={() => setPaused(true)}
          more={(record) => !table.plain && <AsRow topic={topic} record={record} />}
        />
      ) : (
        !error && <Skeleton />
      )}
    </Card>
  );
}
