      *> Prints some items of each record of b.jnl.
       IDENTIFICATION DIVISION.
       PROGRAM-ID. READER.
       ENVIRONMENT DIVISION.
       INPUT-OUTPUT SECTION.
       FILE-CONTROL.
           SELECT JOURNAL ASSIGN TO "b.jnl" ORGANIZATION SEQUENTIAL.
       DATA DIVISION.
       FILE SECTION.
       FD  JOURNAL.
       01  ONE-BYTE                    PIC X.
       WORKING-STORAGE SECTION.
       COPY "layout.cpy".
       01  I                           PIC 9(9).
       01  SHOWN                       PIC -(26)9.9(4).
       PROCEDURE DIVISION.
           OPEN INPUT JOURNAL
           PERFORM FOREVER
               PERFORM VARYING I FROM 1 BY 1
                       UNTIL I > 4 AND I > TJNL-LENGTH
                   READ JOURNAL AT END CLOSE JOURNAL STOP RUN END-READ
                   MOVE ONE-BYTE TO TJNL-RECORD(I:1)
               END-PERFORM
               EVALUATE TRUE
                   WHEN IS-THINGS AND TJNL-INSERT PERFORM SHOW-THING
                   WHEN IS-N2 DISPLAY "other " C-N1 OF T-N2
               END-EVALUATE
           END-PERFORM.
       SHOW-THING.
           MOVE C-ID TO SHOWN PERFORM SHOW
           EVALUATE TRUE
               WHEN NULL-AMOUNT DISPLAY "null"
               WHEN NOT OK-AMOUNT DISPLAY "no number"
               WHEN OTHER PERFORM SHOW-VALUES
           END-EVALUATE.
       SHOW-VALUES.
           MOVE C-SMALL TO SHOWN PERFORM SHOW
           MOVE C-N TO SHOWN PERFORM SHOW
           MOVE C-AMOUNT TO SHOWN PERFORM SHOW
           MOVE C-BIG TO SHOWN PERFORM SHOW
           DISPLAY C-C "|" C-V(1:L-V) "|" C-DAY "|" C-U
           IF C-B = X"00FF" AND C-BL(1:L-BL) = X"010203"
               DISPLAY "bytes"
           END-IF
           IF C-R = 1.5 AND C-D = -0.25 DISPLAY "floats" END-IF.
       SHOW.
           DISPLAY FUNCTION TRIM(SHOWN) " " WITH NO ADVANCING.
