package main

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/trestle/trestle/internal/cli"
)

// column is one column of a table or of a CSV file.
type column[Row any] struct {
	name   string
	format func(Row) string
}

// listLayout describes a list in all three formats.
type listLayout[Row any] struct {
	// jsonKey is the key of the list in the JSON object.
	jsonKey string
	// emptyText replaces a table without rows.
	emptyText  string
	table, csv []column[Row]
}

// pageFetcher returns the page that follows cursor, and the cursor of the next page, which is empty after the last.
type pageFetcher[Row any] func(cursor string) (rows []Row, nextCursor string, err error)

// addCSVFlag adds --csv to command.
func (a *app) addCSVFlag(command *cobra.Command) {
	command.Flags().BoolVar(&a.csv, "csv", false, "print the result as CSV")
	command.PreRunE = func(*cobra.Command, []string) error {
		if a.csv && a.json {
			return cli.Usagef("--json and --csv are mutually exclusive")
		}
		return nil
	}
}

// printList prints every page of fetch in the selected format. It holds one page in memory at a time.
func (a *app) printList[Row any](cmd *cobra.Command, layout listLayout[Row], fetch pageFetcher[Row]) error {
	out, writePage := cmd.OutOrStdout(), layout.writeTablePage
	if a.json {
		writePage = layout.writeJSONPage
	} else if a.csv {
		writePage = layout.writeCSVPage
	}
	for cursor, position := "", (pagePosition{isFirst: true}); !position.isLast; position.isFirst = false {
		rows, nextCursor, err := fetch(cursor)
		if err != nil {
			return err
		}
		cursor, position.isLast = nextCursor, nextCursor == ""
		if err := writePage(out, rows, position); err != nil {
			return err
		}
	}
	return nil
}

// printRows is printList for a list of one page.
func (a *app) printRows[Row any](cmd *cobra.Command, layout listLayout[Row], rows []Row) error {
	return a.printList(cmd, layout, func(string) ([]Row, string, error) { return rows, "", nil })
}

// pagePosition locates a page in its list. Only the last page may be empty.
type pagePosition struct{ isFirst, isLast bool }

func (l listLayout[Row]) writeJSONPage(w io.Writer, rows []Row, position pagePosition) error {
	var text []byte
	if position.isFirst {
		text = fmt.Appendf(text, "{\n  %q: [", l.jsonKey)
	}
	for i, row := range rows {
		encoded, err := json.MarshalIndent(row, "    ", "  ")
		if err != nil {
			return err
		}
		if i > 0 || !position.isFirst {
			text = append(text, ',')
		}
		text = append(append(text, "\n    "...), encoded...)
	}
	if position.isLast {
		text = append(text, "\n  ]\n}\n"...)
	}
	_, err := w.Write(text)
	return err
}

func (l listLayout[Row]) writeTablePage(w io.Writer, rows []Row, position pagePosition) error {
	if position.isFirst && len(rows) == 0 {
		_, err := fmt.Fprintln(w, l.emptyText)
		return err
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, cells := range formatCells(l.table, rows, position, func(cell string) string { return cmp.Or(cell, "-") }) {
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

func (l listLayout[Row]) writeCSVPage(w io.Writer, rows []Row, position pagePosition) error {
	return csv.NewWriter(w).WriteAll(formatCells(l.csv, rows, position, escapeFormula))
}

// formatCells returns the cells of rows, each passed through escape, after the header if the page is the first.
func formatCells[Row any](
	columns []column[Row], rows []Row, position pagePosition, escape func(string) string,
) (lines [][]string) {
	if position.isFirst {
		lines = append(lines, nil)
		for _, c := range columns {
			lines[0] = append(lines[0], c.name)
		}
	}
	for _, row := range rows {
		cells := make([]string, len(columns))
		for i, c := range columns {
			cells[i] = escape(c.format(row))
		}
		lines = append(lines, cells)
	}
	return lines
}

// formulaPattern matches the start of a formula in a cell, or after a semicolon, at which some locales split cells.
var formulaPattern = regexp.MustCompile(`(^|;)([\s"]*[=+\-@＝＋－＠])`)

// escapeFormula returns cell with an apostrophe before each formula.
//
// SECURITY: a cell may hold a token's symbol or a revert reason, which a spreadsheet must not evaluate.
func escapeFormula(cell string) string { return formulaPattern.ReplaceAllString(cell, "$1'$2") }

// formatOptional returns value as fmt prints it, or "" if it is nil.
func formatOptional[T any](value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(*value)
}

// formatUnlessZero returns value as fmt prints it, or "" if it is zero.
func formatUnlessZero[T comparable](value T) string {
	var zero T
	if value == zero {
		return ""
	}
	return fmt.Sprint(value)
}

// The layouts of a time in a table and in CSV.
const (
	tableTimeLayout = time.DateTime
	csvTimeLayout   = "2006-01-02T15:04:05.000Z"
)

// formatTime returns t in UTC, or "" if it is zero.
func formatTime(t time.Time, layout string) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(layout)
}
