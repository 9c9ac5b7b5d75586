import static org.apache.flink.table.api.Expressions.$;

import java.util.List;
import org.apache.flink.configuration.GlobalConfiguration;
import org.apache.flink.table.api.TableEnvironment;

/**
 * One Flink process that runs SQL statements, the last of them an endless INSERT.
 *
 * <p>Usage: SqlJob STATEMENT..., with Flink's config.yaml in the working folder. A table "pages"
 * becomes the function current_pages, which gives each page's newest row. SQL alone cannot say that.
 */
public class SqlJob {
    public static void main(String[] statements) throws Exception {
        var environment = TableEnvironment.create(GlobalConfiguration.loadConfiguration("."));
        for (String statement : List.of(statements).subList(0, statements.length - 1)) {
            environment.executeSql(statement);
        }
        if (List.of(environment.listTables()).contains("pages")) {
            environment.createTemporarySystemFunction(
                    "current_pages",
                    environment.from("pages").createTemporalTableFunction($("processed"), $("page")));
        }
        try {
            environment.executeSql(statements[statements.length - 1]).await();
        } catch (Exception failure) {
            failure.printStackTrace();
        }
        System.exit(1);
    }
}
