-- One row, or one for each function that is inlined at the frame.
SELECT space, module.name, frame.function, coalesce(function_offset, file_offset), inferred,
    inlined.function
FROM frame LEFT JOIN module ON module.id = frame.module
LEFT JOIN inlined ON inlined.frame = frame.id
WHERE frame.id = ?
ORDER BY depth
