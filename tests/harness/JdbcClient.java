import java.math.BigDecimal;
import java.sql.*;
import java.time.OffsetDateTime;
import java.util.*;
import java.util.stream.Collectors;

/** Does what a BI tool does with the table shop.orders, and prints what it finds as JSON. */
public class JdbcClient {
    static final Map<String, List<String>> found = new LinkedHashMap<>();

    static void note(String name, ResultSet rows, String... columns) throws SQLException {
        List<String> lines = found.computeIfAbsent(name, key -> new ArrayList<>());
        while (rows.next()) {
            StringJoiner line = new StringJoiner(" ");
            for (String column : columns) line.add(rows.getString(column));
            lines.add(line.toString());
        }
    }

    static void browse(DatabaseMetaData about) throws SQLException {
        note("schemas", about.getSchemas(), "TABLE_SCHEM");
        note("tables", about.getTables(null, "shop", "%", new String[] {"TABLE", "VIEW"}), "TABLE_NAME", "TABLE_TYPE");
        note("columns", about.getColumns(null, "shop", "orders", "%"), "COLUMN_NAME", "TYPE_NAME");
        note("keys", about.getPrimaryKeys(null, "shop", "orders"), "COLUMN_NAME");
        note("indexes", about.getIndexInfo(null, "shop", "orders", false, true), "INDEX_NAME");
        note("imported", about.getImportedKeys(null, "shop", "orders"), "FK_NAME");
        about.getCatalogs().close();
        about.getTypeInfo().close();
        about.getSQLKeywords();
        about.getDefaultTransactionIsolation();
    }

    /** From the fifth run on, the driver names the statement and asks for binary values. */
    static void query(Connection connection) throws SQLException {
        PreparedStatement query =
                connection.prepareStatement("SELECT * FROM shop.orders WHERE amount > ? AND \"at\" = ? AND late = ? AND id = ?");
        found.put("rows", new ArrayList<>());
        for (int run = 0; run < 8; run++) {
            query.setBigDecimal(1, new BigDecimal("3.50"));
            query.setObject(2, OffsetDateTime.parse("2024-06-01T14:00+02:00"));
            query.setString(3, "yes");
            query.setLong(4, 2);
            for (ResultSet rows = query.executeQuery(); rows.next(); )
                found.get("rows").add(rows.getLong("id") + " " + rows.getBigDecimal("amount") + " "
                        + rows.getObject("at", OffsetDateTime.class) + " " + ((String[]) rows.getArray("tags").getArray())[0]);
        }
    }

    public static void main(String[] arguments) throws SQLException {
        try (Connection connection = DriverManager.getConnection(arguments[0])) {
            browse(connection.getMetaData());
            query(connection);
            connection.setAutoCommit(false);
            Statement statement = connection.createStatement();
            statement.setFetchSize(2);
            note("fetched", statement.executeQuery("SELECT * FROM range(5)"), "range");
            statement.setQueryTimeout(1);
            try {
                statement.executeQuery("SELECT count(*) FROM range(1000000000000)");
            } catch (SQLException error) {
                found.put("cancelled", List.of(error.getSQLState()));
            }
        }
        System.out.println(found.entrySet().stream()
                .map(entry -> "\"" + entry.getKey() + "\": "
                        + entry.getValue().stream().map(line -> "\"" + line + "\"").toList())
                .collect(Collectors.joining(", ", "{", "}")));
    }
}
