;; /compact replaces the conversation with a summary. A long one is compacted before the next prompt.
(define-setting compact-after 200 "How many messages a transcript may have before it is compacted.")

(define (compact!)
  (let* ([request (hash 'role "user" 'content "Summarise this conversation: the goal, what is done, and what is left.")]
         [summary (complete (append (transcript) (list request)))])
    (set-transcript! (list (hash 'role "user" 'content (string-append "Summary of the work so far:\n" summary))))))

(define-command (compact text) "Replace the conversation with a summary"
  (compact!)
  "Compacted.")

(advise! 'run 'before 'compaction
  (lambda (text) (when (> (length (transcript)) compact-after) (compact!))))
