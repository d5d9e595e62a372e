;; A section at the end of every system prompt, subagents' included.
(define-setting house-rules "Indent with tabs. Never edit generated files." "What every worker is told.")

(advise! 'system-prompt 'after 'house-rules
  (lambda (prompt original) (string-append prompt "\n\n# House rules\n" house-rules)))
