;; A tool of your own.
(define-tool (word_count [path string "The file, relative to the workspace"])
  "Counts the words of a text file."
  (let ([text (call-with-input-file (resolve-path path) read-port-to-string)])
    (number->string (length (split-whitespace text)))))
