package rpc

// CountElements counts the elements of all arrays in a JSON text, and one more for each empty array or object. An
// element of two bytes decodes into hundreds, so a limit on bytes alone does not bound memory. The result is undefined
// for invalid JSON, which a decoder rejects anyway.
func CountElements(text []byte) (count int) {
	isInString := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			isInString = !isInString
		case isInString && c == '\\':
			i++
		case isInString:
		case c == ',' || c == '[' || c == '{':
			count++
		case c == ':': // what was just counted is a member of an object
			count--
		}
	}
	return count
}
